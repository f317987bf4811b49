"""What ordfit installs and runs on the machine itself: the toolchain and the embedded servers."""
