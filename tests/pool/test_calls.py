import sys


def test_calling_again_runs_only_what_failed_or_changed(project):
    project.write("helper.py", "def scale(x):\n    import deeper\n    return x * deeper.FACTOR")
    project.write("deeper.py", "FACTOR = 2")
    script = f"""
        import dataclasses, os, packer, helper
        @dataclasses.dataclass
        class Box:
            value: int
        def make(offset):
            def work(x):
                open({str(project.diary / "calls")!r}, "a").write(str(x))
                assert x != 2 or os.path.exists({str(project.diary / "open")!r}), "not yet"
                return Box(helper.scale(x) + offset + ("a" in {{"b", "c", "d"}}))
            return work
        boxes = packer.Pool().map(make(10), [3, 2, 1])
        print([box.value for box in boxes if isinstance(box, Box)])
    """

    def run(code=0):
        (project.diary / "calls").write_text("")
        process = project.start(sys.executable, "-B", "main.py")
        assert process.wait() == code, process.log.read_text()
        return process.log.read_text(), "".join(sorted((project.diary / "calls").read_text()))

    project.write("main.py", script)
    output, calls = run(1)
    assert (calls, output.splitlines()[-1]) == ("123", "AssertionError: not yet")
    assert "in work" in output, "the node's traceback"
    project.open_gate()
    project.write("main.py", "\n        # A new line moves the function." + script)
    assert run() == ("[16, 14, 12]\n", "2")
    assert run() == ("[16, 14, 12]\n", "")
    project.write("deeper.py", "FACTOR = 3")
    assert run() == ("[19, 16, 13]\n", "123")
