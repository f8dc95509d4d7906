try:
    from .cli import main
except KeyboardInterrupt:  # Importing takes a moment.
    raise SystemExit(130) from None

main()
