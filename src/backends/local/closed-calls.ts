import { constants, endianness } from 'node:os';
import type { GuestUser } from './user.ts';

/*
 * Namespaces leave two ways to the host open: the caller's kernel keyring, which can hold Kerberos tickets and disk
 * keys, and vsock, which leads to a hypervisor. A seccomp filter closes them. It also closes io_uring and the old
 * socketcall, which could make such a socket out of its sight.
 */

type Call = [number: number, firstArgument?: number];
type Instruction = [code: number, operand: number, skipIfTrue?: number, skipIfFalse?: number];

const [AF_VSOCK, SYS_SOCKET, IO_URING_SETUP] = [40, 1, 425];

/** request_key and keyctl have the two numbers after add_key. */
function callsOf(addKey: number, socket: number): Call[] {
  return [[addKey], [addKey + 1], [addKey + 2], [socket, AF_VSOCK], [IO_URING_SETUP]];
}

const [X86_64, I386, AARCH64, ARM] = [0xc000003e, 0x40000003, 0xc00000b7, 0x40000028];

/** By AUDIT_ARCH. A 64-bit kernel also takes its 32-bit sibling's calls. */
const CLOSED = new Map<number, Call[]>([
  [X86_64, callsOf(248, 41)],
  [I386, [...callsOf(286, 359), [102, SYS_SOCKET]]],
  [AARCH64, callsOf(217, 198)],
  [ARM, callsOf(309, 281)],
]);

/** The numbers of chown and its siblings, each with the place of its user argument. The group's is the next. */
const OWNER_CALLS: Record<number, Record<number, number>> = {
  [X86_64]: { 92: 1, 93: 1, 94: 1, 260: 2 },
  [AARCH64]: { 54: 2, 55: 1 },
};

const [LOAD, AND, IF_EQUAL, RETURN] = [0x20, 0x54, 0x15, 0x06];
/** Offsets in the kernel's seccomp_data. */
const [NUMBER, ARCHITECTURE, FIRST_ARGUMENT] = [0, 4, 16];
const WITHOUT_X32_BIT = 0xbfffffff;
const ALLOW: Instruction = [RETURN, 0x7fff0000];
/** As on a kernel that was built without the call, which programs know how to meet. */
const REFUSE: Instruction = [RETURN, 0x00050000 + constants.errno.ENOSYS];
const FORBID: Instruction = [RETURN, 0x00050000 + constants.errno.EPERM];
const UNCHANGED_ID = 0xffffffff;

function ifEqual(value: number, then: Instruction[]): Instruction[] {
  return [[IF_EQUAL, value, 0, then.length], ...then];
}

function refusing([number, firstArgument]: Call): Instruction[] {
  if (firstArgument === undefined) return ifEqual(number, [REFUSE]);
  return ifEqual(number, [[LOAD, FIRST_ARGUMENT], ...ifEqual(firstArgument, [REFUSE]), ALLOW]);
}

/** A namespace answers EINVAL for any id but the guest's. Programs such as patch pass over EPERM alone. */
function forbiddingOtherOwners(architecture: number, { uid, gid }: GuestUser): Instruction[] {
  const only = (id: number, place: number): Instruction[] => [
    [LOAD, FIRST_ARGUMENT + 8 * place],
    [IF_EQUAL, id, 2],
    [IF_EQUAL, UNCHANGED_ID, 1],
    FORBID,
  ];
  return Object.entries(OWNER_CALLS[architecture] ?? {}).flatMap(([number, place]) =>
    ifEqual(Number(number), [...only(uid, place), ...only(gid, place + 1), ALLOW]),
  );
}

/** Classic BPF, as bubblewrap's --seccomp reads it. */
export function callFilter(user: GuestUser): Uint8Array {
  const sections = [...CLOSED].flatMap(([architecture, calls]) =>
    ifEqual(architecture, [
      [LOAD, NUMBER],
      [AND, WITHOUT_X32_BIT],
      ...calls.flatMap(refusing),
      ...forbiddingOtherOwners(architecture, user),
      ALLOW,
    ]),
  );
  const program: Instruction[] = [[LOAD, ARCHITECTURE], ...sections, ALLOW];
  const view = new DataView(new ArrayBuffer(8 * program.length));
  const isLittle = endianness() === 'LE';
  for (const [index, [code, operand, skipIfTrue = 0, skipIfFalse = 0]] of program.entries()) {
    view.setUint16(8 * index, code, isLittle);
    view.setUint8(8 * index + 2, skipIfTrue);
    view.setUint8(8 * index + 3, skipIfFalse);
    view.setUint32(8 * index + 4, operand, isLittle);
  }
  return new Uint8Array(view.buffer);
}
