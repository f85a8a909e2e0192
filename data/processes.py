"""Keeps worker processes from outliving the command that started them."""

import os
import threading
import time


def end_with_parent() -> None:
    """Call it in a worker. Without it, one whose parent is killed goes on working, or waits for more work."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()
