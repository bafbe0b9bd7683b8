import sys


def test_the_callers_script_stays_its_own_and_what_it_names_goes_along(project):
    project.write(
        "plug/net.py",
        "import json, os\nSIZE = json.load(open(os.path.dirname(__file__) + '/size.json'))",
    )
    project.write("plug/size.json", "1")
    project.write(
        "main.py",
        """
        import importlib, multiprocessing, os, packer
        class Model:
            def predict(self):
                return self.size * SCALE
        def double(x):
            return 2 * x
        def fit(name):
            print(file=open(os.environ["CALLS"], "a"))
            model = Model()
            with multiprocessing.get_context("fork").Pool(1) as inner:
                model.size = inner.apply(double, [importlib.import_module(name).SIZE])
            return model
        for SCALE in (1, 1, 10):
            print(packer.Pool().map(fit, ["plug.net"])[0].predict())
        """,
    )
    project.env["CALLS"] = str(project.diary / "calls")
    assert project.call(sys.executable, "-B", "main.py").split() == ["2", "2", "20"]
    assert (project.diary / "calls").read_text() == "\n" * 2
    project.write("plug/size.json", "7")
    assert project.call(sys.executable, "-B", "main.py").split() == ["14", "14", "140"]
