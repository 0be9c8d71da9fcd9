// What the page needs beyond Gradio's own behaviour.
(() => {
  const ADD_BUTTONS = { meshes: "Add files to the mesh", pictures: "Add pictures" };

  // Gradio gives these buttons a translation's key for a name, and its status no role.
  new MutationObserver(() => {
    for (const [id, name] of Object.entries(ADD_BUTTONS)) {
      for (const button of document.querySelectorAll(`#${id} [aria-label="common.upload"]`)) {
        button.setAttribute("aria-label", name);
        button.title = name;
      }
    }
    for (const status of document.querySelectorAll("#status:not([role]), #compare-status:not([role])")) {
      status.setAttribute("role", "status");
    }
  }).observe(document.documentElement, { childList: true, subtree: true });

  // The work belongs to this page, so leaving it asks first.
  window.addEventListener("beforeunload", (event) => {
    if (document.querySelector("#meshes .file-preview, #pictures .file-preview")) event.preventDefault();
  });

  // The 3D view says neither that it is loading nor that it has loaded, and compiling its shaders can take seconds.
  // Our sign shows until its file has come, and it has drawn more than the two triangles of a background.
  const BACKGROUND_INDICES = 6;
  const LONGEST_WAIT = 20_000; // milliseconds, for a mesh that is drawn in some other way
  const context = window.WebGL2RenderingContext?.prototype ?? {};
  const drawElements = context.drawElements;
  let timer;

  function endWait() {
    context.drawElements = drawElements;
    clearTimeout(timer);
    document.body.classList.remove("awaiting-model");
  }

  new PerformanceObserver((entries) => {
    if (!entries.getEntries().some((entry) => /\/(preview|marked)\.glb$/.test(entry.name))) return;
    clearTimeout(timer);
    timer = setTimeout(endWait, LONGEST_WAIT);
    context.drawElements = function (mode, count, ...rest) {
      if (count > BACKGROUND_INDICES) endWait();
      return drawElements.call(this, mode, count, ...rest);
    };
  }).observe({ type: "resource" });

  window.texbender = {
    awaitModel() {
      endWait();
      document.body.classList.add("awaiting-model");
    },
  };
})();
