import { quoteWords, splitWords } from '../base/shell.ts';
import { formatDuration, parseDuration } from '../base/time.ts';
import type { Mount } from '../model/spec.ts';
import { isWebUrl, parseHostPort } from '../net/hosts.ts';
import { DEVELOPMENT_OPTIONS } from './development-options.ts';
import { KUBE_OPTIONS } from './kube-options.ts';
import { converted, matching, type Option, oneOf, onOff, path, type ToPath } from './option.ts';
import { PRESETS } from './presets.ts';
import { SECRET_OPTIONS } from './secret-options.ts';
import { SERVICE_OPTIONS } from './service-options.ts';

const duration = (least: number) => ({
  value: 'DURATION',
  read: () => {
    const convert = (text: string) => {
      const ms = /^(off|false)$/.test(text) ? 0 : parseDuration(text);
      return ms !== undefined && ms >= least ? ms : undefined;
    };
    return converted(convert, 'must be a duration such as 90s, 10m or 1h');
  },
  write: formatDuration,
});

function readMount(text: string, toPath: ToPath): Mount | undefined {
  const folder = text.replace(/:r[ow]$/, '');
  return folder === '' ? undefined : { path: toPath(folder), readOnly: text.endsWith(':ro') };
}

const A_RULE =
  'origin, npm, pypi, cargo, go, maven, or a host with an optional port and no scheme, such as example.org:443';

function readRule(text: string): string | undefined {
  return Object.hasOwn(PRESETS, text) || parseHostPort(text) ? text : undefined;
}

function readUsaiUrl(text: string): string | undefined {
  if (!isWebUrl(text)) return undefined;
  const { protocol, username, search, hash } = new URL(text);
  return protocol === 'https:' && !username && !search && !hash ? text.replace(/\/+$/, '') : undefined;
}

/** Every setting. Its flag, and its key in the settings file, is its name here in kebab case. */
export const OPTIONS = {
  dryRun: {
    isGeneral: true,
    default: 'off',
    env: ['AGOR_SANDBOX_DRY_RUN'],
    help: 'print the plan, and create nothing',
    read: onOff,
  },
  json: { isGeneral: true, default: 'off', help: 'print JSON', read: onOff },
  backend: {
    default: 'auto',
    value: 'NAME',
    env: ['AGOR_SANDBOX_BACKEND', 'AGOR_ACQ_BACKEND', 'ACQ_BACKEND'],
    help: 'auto (what acq reports), msb, sbx, local, kubernetes or openshell',
    // The choices are handed to `loadSettings`.
    read: oneOf<string>(),
  },
  allow: {
    value: 'HOST[:PORT]',
    split: /[\s,]+/,
    help: 'open a host, or a preset: origin, npm, pypi, cargo, go, maven (repeats)',
    read: () => converted(readRule, `must be ${A_RULE}`),
  },
  ask: {
    value: 'PATTERN',
    split: /[\s,]+/,
    help: 'ask before opening such a host; * is any public name. In Agor any member can answer (repeats)',
    read: () => converted((text) => (text === '*' ? text : readRule(text)), `must be *, ${A_RULE}`),
  },
  mount: {
    value: 'PATH[:ro]',
    split: /\n/,
    help: 'mount one more path (repeats)',
    read: (toPath) => converted((text) => readMount(text, toPath), 'must be a path'),
    write: (mount: Mount) => `${mount.path}:${mount.readOnly ? 'ro' : 'rw'}`,
  },
  dataHome: {
    isGeneral: true,
    value: 'DIR',
    env: ['AGOR_DATA_HOME'],
    help: "Agor's data home (default: as Agor finds it)",
    read: path,
  },
  managedRoot: {
    isGeneral: true,
    value: 'DIR',
    env: ['AGOR_MANAGED_ROOTS'],
    split: /:/,
    help: 'also allow worktrees of repositories here (repeats)',
    read: path,
  },
  usaiKeyFile: { value: 'FILE', env: ['AGOR_USAI_KEY_FILE'], help: 'the USAi key for each sandbox', read: path },
  usaiSecret: {
    default: 'on',
    env: ['AGOR_USAI_SECRET'],
    help: 'give a sandbox no USAi key but a global one of acq',
    read: onOff,
  },
  usaiUrl: {
    default: 'https://api.gsa.usai.gov/api/v1',
    value: 'URL',
    help: "USAi's address, for the gate",
    read: () => converted(readUsaiUrl, 'must be an https URL, so that the key is never sent in the clear'),
  },
  executor: {
    isGeneral: true,
    value: 'PATH',
    env: ['AGOR_EXECUTOR_PATH'],
    help: "Agor's executor or package (default: from PATH)",
    read: path,
  },
  guestExecutor: {
    value: 'COMMAND',
    help: 'an executor that the image already holds',
    read: () =>
      converted(
        (text) => (splitWords(text)?.length ? splitWords(text) : undefined),
        'must be a command with its quotes closed',
      ),
    write: quoteWords,
  },
  onHost: {
    isGeneral: true,
    value: 'WHAT',
    split: /[\s,]+/,
    help: 'run environments, terminals or both outside any sandbox',
    read: oneOf('environments', 'terminals'),
  },
  environments: {
    isGeneral: true,
    default: 'off',
    help: 'have init leave Agor\'s Start button on, for commands that call "agor-sandbox app"',
    read: onOff,
  },
  daemonAccess: {
    default: 'branch',
    value: 'LEVEL',
    help: "what a task may do at Agor's daemon: branch (default), user or open",
    read: oneOf('branch', 'user', 'open'),
  },
  allowTool: {
    value: 'NAME',
    split: /[\s,]+/,
    help: "let a task call one more of Agor's MCP tools, with any arguments (repeats)",
    read: matching(/^agor_\w+$/, "must be the name of one of Agor's MCP tools, such as agor_artifacts_list"),
  },
  sshAgent: { default: 'off', help: 'forward the SSH agent, to sign commits on acq', read: onOff },
  prewarm: {
    ...duration(0),
    default: 'off',
    help: 'keep a fresh sandbox ready after each turn',
  },
  acqBin: {
    default: 'acq',
    value: 'PATH',
    env: ['AGOR_ACQ_BIN'],
    help: 'the acq program (default: acq)',
    read: (toPath) => converted((text) => (text.includes('/') ? toPath(text) : text), 'must be a program'),
  },
  acqAgent: {
    default: 'shell',
    value: 'NAME',
    env: ['AGOR_ACQ_AGENT'],
    help: "acq's agent (default: shell)",
    read: matching(/^[a-z][a-z0-9-]*$/, 'must be the name of an acq agent, such as shell'),
  },
  acqSecret: {
    value: 'NAME',
    split: /[\s,]+/,
    help: "let one of acq's global secrets into the sandbox (repeats)",
    read: matching(/^\w[\w-]*$/, 'must be a name that "acq secret ls -g" shows, such as github'),
  },
  image: {
    value: 'REF',
    env: ['ACQ_IMAGE'],
    help: "the guest image (default: acq's)",
    read: matching(/^[^\s-]\S*$/, 'must be an image reference'),
  },
  kit: {
    value: 'REF',
    env: ['AGOR_EGRESS_KIT'],
    split: /\n/,
    help: 'add an acq kit (repeats)',
    read: (toPath) => converted((text) => (text.includes('://') ? text : toPath(text)), 'must be a kit'),
  },
  cpus: {
    value: 'N',
    help: "the guest's processors, such as 4",
    read: matching(/^[1-9]\d{0,3}$/, 'must be a whole number'),
  },
  memory: {
    value: 'SIZE',
    help: "the guest's memory, such as 8G",
    read: () =>
      converted(
        (text) => /^(\d+(?:\.\d+)?) ?([MG])(?:i?B)?$/i.exec(text)?.slice(1).join(''),
        'must be a size such as 4G or 512M',
      ),
  },
  createTimeout: { ...duration(1), default: '10m', help: 'how long a sandbox may take to come up (default: 10m)' },
  prefix: {
    default: 'agor-',
    value: 'TEXT',
    env: ['AGOR_SANDBOX_PREFIX'],
    help: 'the start of sandbox names (default: agor-)',
    read: matching(
      /^[a-z0-9][a-z0-9-]{0,39}$/,
      'must be up to 40 lower-case letters, digits and dashes, not starting with a dash',
    ),
  },
  ...KUBE_OPTIONS,
  ...SECRET_OPTIONS,
  ...DEVELOPMENT_OPTIONS,
  ...SERVICE_OPTIONS,
  // XDG_STATE_HOME is not used: new Agor drops it, so the launcher and your shell would disagree.
  stateDir: {
    isGeneral: true,
    default: '~/.local/state/agor-sandbox',
    value: 'DIR',
    env: ['AGOR_SANDBOX_STATE_DIR'],
    help: 'where logs, conversations and checkpoints are kept (default: ~/.local/state/agor-sandbox)',
    read: path,
  },
  config: {
    isGeneral: true,
    default: '~/.config/agor-sandbox/config.yaml',
    value: 'FILE',
    help: 'the settings file (default: ~/.config/agor-sandbox/config.yaml)',
    read: path,
  },
} satisfies Record<string, Option>;

export function optionList(): [key: string, flag: string, option: Option][] {
  const inKebabCase = (key: string) => key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  return Object.entries(OPTIONS as Record<string, Option>).map(([key, option]) => [
    key,
    option.flag ?? inKebabCase(key),
    option,
  ]);
}

/** The switches that are on by default, as people write them. */
export function negatedFlags(): string[] {
  return optionList().flatMap(([, flag, option]) => (option.default === 'on' ? `no-${flag}` : []));
}
