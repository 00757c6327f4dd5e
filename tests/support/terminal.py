"""A real terminal, in a tmux server of its own."""

import shlex
from pathlib import Path

from support.processes import Process, run, wait_until
from support.requirements import require_program


class Terminal(Process):
    """Runs a command, and then prints `status N`. The screen stays until this is closed."""

    def __init__(self, command, folder, columns=100, lines=40):
        socket = Path(folder, "tmux")
        self._tmux = [require_program("tmux"), "-u", "-f", "/dev/null", "-S", socket]
        super().__init__([*self._tmux, "-D"], cwd=folder, env={"LC_ALL": "C.UTF-8"})
        wait_until(socket.exists, "tmux to start")
        script = f"trap : INT; {shlex.join(map(str, command))}; echo status $?; exec sleep 3600"
        self._ask("new-session", "-d", "-x", columns, "-y", lines, "sh", "-c", script)

    def screen(self, history=False):
        return self._ask("capture-pane", "-p", *(["-S", "-"] if history else []))

    def wait_for(self, *texts):
        """The screen, once it shows all of these."""

        def showing():
            screen = self.screen()
            found = all(text in screen for text in texts)
            assert found or "\nstatus " not in screen, f"{texts} never appeared:\n{screen}"
            return found and screen

        return wait_until(showing, f"{texts} on the screen", timeout=60)

    def press(self, key):
        self._ask("send-keys", key)

    def state(self, name):
        """One of tmux's format variables, such as cursor_flag."""
        return self._ask("display-message", "-p", f"#{{{name}}}").strip()

    def _ask(self, *arguments):
        return run([*self._tmux, "-N", *arguments]).stdout
