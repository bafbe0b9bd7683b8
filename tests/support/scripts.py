"""Bodies of training scripts that several tests run."""

RESUMES = """
    import signal
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if args == ["slow"] and not Path("checkpoint").exists():
        Path("checkpoint").write_text("half")
        print("first life")
        note("waiting")
        gate()
"""
