from sure_dist.cli import main

main(prog_name="sure-dist")
