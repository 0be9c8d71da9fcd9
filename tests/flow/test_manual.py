def test_the_manuals_example_runs(request):
    code = (request.config.rootpath / "docs" / "flow.md").read_text("utf-8").split("```python")[1].split("```")[0]
    names = {}
    exec(code, names)
    assert names["samples"].shape == (64, 2) and names["network"].weight.grad.any()
