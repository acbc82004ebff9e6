from patchq_engine._cli import main

main()
