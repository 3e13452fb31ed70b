"""The Linux calls that isolation needs and Python lacks."""

import ctypes
import errno
import os
import struct

NEW_MOUNTS, NEW_IPC, NEW_USERS = 0x20000, 0x8000000, 0x10000000
NEW_PIDS, NEW_NETWORK = 0x20000000, 0x40000000
READ_ONLY, NO_PROGRAMS_OR_DEVICES, BIND = 0x1, 0xE, 0x1000
ALL_PRIVATE, ALL_FOLLOWING = 0x44000, 0x84000  # whether later mounts outside show here

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_SECCOMP = 1, 4, 22
_PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 24, 38
# CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID and NET_BIND_SERVICE: what a service that is
# root counts on. In the namespaces they reach only copies and its own processes.
_HARMLESS_CAPABILITIES = (0, 1, 3, 5, 6, 7, 10)
_CONFINED_FAMILIES = (1, 2, 10, 16)  # Unix, IPv4, IPv6 and netlink, unlike vsock for one
_IO_URING_SETUP, _PIDFD_OPEN, _MOUNT_SETATTR = 425, 434, 442
# The audit number of each processor, then its numbers for socket, add_key, request_key and keyctl.
_PROCESSORS = {
    "x86_64": (0xC000003E, 41, 248, 249, 250),
    "aarch64": (0xC00000B7, 198, 217, 218, 219),
}
_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: str | bytes | int | None) -> int:
    """Call the C library, and raise OSError if it fails."""
    passed = [
        ctypes.c_long(each) if isinstance(each, int) else each and os.fsencode(each)
        for each in arguments
    ]
    if (result := int(getattr(_libc, name)(*passed))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), name)
    return result


def process_handle(pid: int) -> int:
    """`os.pidfd_open`, which a Python that was built for old systems lacks."""
    return call("syscall", _PIDFD_OPEN, pid, 0)


def mount(kind: str, target: str, options: str | None = None, flags: int = 0) -> None:
    call("mount", kind, target, kind, flags, options)


def bind(source: str, target: str) -> None:
    call("mount", source, target, None, BIND, None)


def bind_read_only(source: str, target: str) -> None:
    bind(source, target)
    attributes = struct.pack("4Q", READ_ONLY, 0, 0, 0)
    call("syscall", _MOUNT_SETATTR, -1, target, 0, attributes, len(attributes))


def unmount(target: str) -> None:
    call("umount2", target, 2)  # MNT_DETACH


def start_loopback() -> None:
    """A new network's own 127.0.0.1, on which a server can start and nobody else listens."""
    handle = call("socket", 2, 2, 0)
    call("ioctl", handle, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
    os.close(handle)


def guard_this_process() -> None:
    """Have it killed when its parent ends, and keep its children out of its memory and files."""
    call("prctl", _PR_SET_PDEATHSIG, 9, 0, 0, 0)
    call("prctl", _PR_SET_DUMPABLE, 0, 0, 0, 0)


def give_up_privileges() -> None:
    """For every program that this process starts from now on."""
    with open("/proc/sys/kernel/cap_last_cap", "rb") as last:
        for capability in range(int(last.read()) + 1):
            if capability not in _HARMLESS_CAPABILITIES:
                call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    steps = _system_call_filter()
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    call("prctl", _PR_SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0)


def _system_call_filter() -> list[tuple[int, int, int, int]]:
    """A seccomp program that refuses what no namespace confines.

    That is the kernel's keyrings, sockets of other families, and the two ways round such a filter:
    io_uring, and another processor's numbering. A step is (operation, steps to skip if true, steps
    to skip if false, operand).
    """
    if (processor := os.uname().machine) not in _PROCESSORS:
        raise OSError(errno.ENOSYS, f"mendd has no system call filter for {processor}")
    audit_number, socket, *keyrings = _PROCESSORS[processor]
    load, equals, at_least = 0x20, 0x15, 0x35
    allow, refuse = (6, 0, 0, 0x7FFF0000), (6, 0, 0, 0x50000 | errno.EPERM)
    steps = [(load, 0, 0, 4), (equals, 1, 0, audit_number), refuse]
    steps += [(load, 0, 0, 0), (at_least, 0, 1, 0x40000000), refuse]
    for number in (*keyrings, _IO_URING_SETUP):
        steps += [(equals, 0, 1, number), refuse]
    steps += [(equals, 1, 0, socket), allow, (load, 0, 0, 16)]
    for family in _CONFINED_FAMILIES:
        steps += [(equals, 0, 1, family), allow]
    return [*steps, refuse]
