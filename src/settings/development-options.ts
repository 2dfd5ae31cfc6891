import { isIP } from 'node:net';
import { bareHost } from '../net/hosts.ts';
import { converted, type Option, oneOf, onOff, path, type ToPath } from './option.ts';

const LINES = /\n/;

export const TOOLCHAINS = ['node', 'python', 'rust', 'java', 'go'] as const;

export interface Published {
  /** Of the host. Without one it is loopback. An IPv6 address keeps its brackets. */
  address?: string;
  hostPort: number;
  port: number;
}

function readPublished(text: string): Published | undefined {
  const [, address, first, second = first] = /^(?:([\d.]{7,}|\[.+\]):)?(\d{1,5})(?::(\d{1,5}))?$/.exec(text) ?? [];
  if (address !== undefined && !isIP(bareHost(address))) return undefined;
  const [hostPort, port] = [Number(first), Number(second)];
  return hostPort <= 65535 && port >= 1 && port <= 65535 ? { address, hostPort, port } : undefined;
}

export function formatPublished({ address, hostPort, port }: Published): string {
  return `${address ? `${address}:` : ''}${hostPort}:${port}`;
}

/** A relative path is below the home folder, wherever it was written. */
function readHomePath(text: string, toPath: ToPath): string | undefined {
  return text.includes('\0') ? undefined : toPath(/^[/~]/.test(text) ? text : `~/${text}`);
}

export const DEVELOPMENT_OPTIONS = {
  env: {
    value: 'NAME[=VALUE]',
    split: /\0/,
    help: "set a variable in the sandbox, or pass on the launcher's own (repeats)",
    read: () =>
      converted(
        (text) => (/^[A-Za-z_]\w*(=[^\0]*)?$/.test(text) ? text : undefined),
        'must be NAME or NAME=VALUE, with letters, digits and _ in the name',
      ),
    show: (text: string) => text.replace(/=.*/s, '=…'),
  },
  envFile: { value: 'FILE', split: LINES, help: 'set the variables of a .env file (repeats)', read: path },
  homePath: {
    flag: 'home',
    value: 'PATH',
    split: LINES,
    help: "show a file or folder of your home in the guest's, read-only (repeats)",
    read: (toPath) => converted((text) => readHomePath(text, toPath), 'must be a path'),
  },
  toolchain: {
    value: 'NAME',
    split: /[\s,]+/,
    help: `bring in what a version manager installed: ${TOOLCHAINS.join(', ')} (repeats)`,
    read: oneOf(...TOOLCHAINS),
  },
  hide: {
    value: 'GLOB',
    split: LINES,
    help: 'keep workspace files from the guest, as in .env* (repeats)',
    read: () =>
      converted(
        (text) =>
          /^[!#~]|(^|\/)\.(\.|git)(\/|$)|^[./\s]*$|\p{Cc}/u.test(text) ? undefined : text.replace(/^\.\//, '/'),
        'must be a pattern as in .gitignore, inside the workspace and outside .git, such as .env* or config/keys/',
      ),
  },
  publish: {
    value: '[ADDRESS:][HOST_PORT:]PORT',
    split: /[\s,]+/,
    help: 'forward a port of the host, by default on loopback, into the sandbox (repeats)',
    read: () =>
      converted(
        readPublished,
        'must be PORT, HOST_PORT:PORT or ADDRESS:HOST_PORT:PORT, such as 3000, 8080:3000 or 0.0.0.0:8080:3000',
      ),
    write: formatPublished,
  },
  checkpoints: {
    default: 'on',
    help: 'take no checkpoints around a turn, which then cannot be undone',
    read: onOff,
  },
  agentSettings: {
    default: 'on',
    help: 'leave out your own instructions, skills and rules for the agent',
    read: onOff,
  },
} satisfies Record<string, Option>;
