from evalforge_ci.main import run

run()
