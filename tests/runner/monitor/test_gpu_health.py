"""A broken GPU is told from trials that merely fail."""


def test_a_gpu_on_which_every_trial_fails_gets_no_more(project):
    project.script("""
        if os.environ["CUDA_VISIBLE_DEVICES"] == "1":
            sys.exit("uncorrectable ECC error encountered")
        time.sleep(0.2)
    """)
    project.manifest(
        parameters={"x": list(range(10))},
        resources={"gpus": 1},
        nodes={"n": project.node(gpus=2, startup="1m")},
    )
    assert "Every trial fails on GPU 1" in project.run()
    assert sum(note["env"]["CUDA_VISIBLE_DEVICES"] == "1" for note in project.notes()) == 3
