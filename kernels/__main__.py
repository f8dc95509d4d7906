try:
    from .commands.cli import main
except KeyboardInterrupt:  # Importing takes a moment.
    raise SystemExit(130) from None

main()
