"""The web viewer.

Gradio gives the server, the login and `/texture`. The page, in `static/`, is plain JavaScript with no build step: a
module for each panel, and `stage.js` and `renderer.js` for the 3D view.

- `workspace`, `form`, `jobs`, `snapshots`: one visitor's state. Actions queue jobs, and a snapshot holds only what is
  current.
- `scene`, `aligning`, `corrections`, `outcomes`, `products`: a scene is a `Session` that no longer changes. Each job
  works on a copy.
- `server`, `routes`, `visits`, `resources`: the server, its addresses, the visitors, and the worker and models that
  they share.
- `actions`, `page`, `files`: what the page sends, the state that it polls for, and the files that the state names.
"""
