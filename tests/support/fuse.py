"""A file server that can be made to hang: a FUSE mount of a few files, served by a thread."""

import contextlib
import errno
import os
import select
import stat
import struct
import subprocess
import threading

LOOKUP, FORGET, GETATTR, OPEN, READ, STATFS, RELEASE, FLUSH, INIT = 1, 2, 3, 14, 15, 17, 18, 25, 26
INTERRUPT, BATCH_FORGET = 36, 42
_REQUEST = struct.Struct("<IIQQIII4x")
_ROOT = 1


class FileServer:
    """Serves `files`, {name: bytes}, to every user at `folder`, as seen behind `prefix`."""

    def __init__(self, prefix, folder, files, owner=0):
        self.folder = folder
        self._names, self._contents, self._owner = list(files), list(files.values()), owner
        self._hangs = lambda operation, uid: False
        self._held = []
        self._lock = threading.Lock()
        self._is_closing = False
        self._device = os.open("/dev/fuse", os.O_RDWR)
        folder.mkdir()
        options = f"fd={self._device},rootmode=40000,user_id=0,group_id=0,allow_other"
        mount = ["mount", "--internal-only", "--no-canonicalize", "-t", "fuse", "-o", options]
        subprocess.run([*prefix, *mount, "test", folder], pass_fds=[self._device], check=True)
        self._unmount = [*prefix, "umount", "--lazy", "--no-canonicalize", folder]
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._is_closing = True
        self._thread.join()
        # This fails every request that is still waiting.
        os.close(self._device)
        subprocess.run(self._unmount, check=True)

    @property
    def unanswered(self):
        return len(self._held)

    def hang_for_root(self, *operations):
        """Root's requests of these kinds, or of any, get no answer. The job's own go on."""
        self._hangs = lambda operation, uid: uid == 0 and operation in (operations or [operation])

    def recover(self):
        with self._lock:
            self._hangs = lambda operation, uid: False
            while self._held:
                self._answer(self._held.pop())

    def _serve(self):
        while not self._is_closing:
            if select.select([self._device], [], [], 0.05)[0]:
                request = os.read(self._device, 1 << 20)
                _, operation, _, _, uid, _, _ = _REQUEST.unpack_from(request)
                with self._lock:
                    if operation in (FORGET, BATCH_FORGET, INTERRUPT):
                        continue
                    if operation not in (INIT, RELEASE) and self._hangs(operation, uid):
                        self._held.append(request)
                    else:
                        self._answer(request)

    def _answer(self, request):
        _, operation, unique, node, *_ = _REQUEST.unpack_from(request)
        reply = self._reply(operation, node, request[_REQUEST.size :])
        error, body = (-reply, b"") if isinstance(reply, int) else (0, reply)
        with contextlib.suppress(FileNotFoundError):
            os.write(self._device, struct.pack("<IiQ", 16 + len(body), error, unique) + body)

    def _reply(self, operation, node, body):
        """Nothing may be cached, and nothing is read ahead."""
        if operation == INIT:
            return struct.pack("<4I2HI40x", 7, 31, 0, 0, 16, 12, 4096)
        if operation == LOOKUP:
            name = body.partition(b"\0")[0].decode()
            if name not in self._names:
                return errno.ENOENT
            node = self._names.index(name) + _ROOT + 1
            return struct.pack("<Q32x", node) + self._attributes(node)
        if operation == GETATTR:
            return bytes(16) + self._attributes(node)
        if operation == READ:
            offset, size = struct.unpack_from("<8xQI", body)
            return self._contents[node - _ROOT - 1][offset : offset + size]
        return {OPEN: bytes(16), STATFS: bytes(80), RELEASE: b"", FLUSH: b""}.get(
            operation, errno.ENOSYS
        )

    def _attributes(self, node):
        size = 0 if node == _ROOT else len(self._contents[node - _ROOT - 1])
        mode = (stat.S_IFDIR if node == _ROOT else stat.S_IFREG) | 0o777
        return struct.pack("<2Q44x3I16x", node, size, mode, 1, self._owner)
