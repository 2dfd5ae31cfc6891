import type { Loading } from './standby.ts';

/** What the host asks of the guest launcher. It is written to a file that the guest reads, and holds no lasting secret. */
export interface Job {
  cwd?: string;
  /** The caller's, since a backend may start the launcher with its own. */
  umask?: number;
  env: Record<string, string>;
  /** Variables that the backend sets, and the command must not have. */
  unset?: string[];
  /** Folders put before the guest's own PATH. Here, in links and in files, a leading `~` is the guest's home. */
  path: string[];
  links: GuestLink[];
  git?: GuestGitDir;
  /** The command's `node` is the launcher's own, whichever comes first on PATH. */
  usesOwnNode?: boolean;
  /** Set if the next job's command may be started ahead. */
  loading?: Loading;
  /** Text by path, to write before anything starts. */
  files?: Record<string, string>;
  homeFiles?: HomeFile[];
  /** The home, if earlier sandboxes have had it. Only a sandbox's first job names it. */
  lastingHome?: string;
  /** Where the host's pnpm has its store. */
  pnpmStore?: string;
  forwards: Forward[];
  /** Set where the guest's connections may be caught, as catch.ts describes. The launcher names its DNS server there. */
  resolverFile?: string;
  /** The job is refused if the backend's own way leads to one of these. */
  closed?: ClosedPort[];
  sidecars: Sidecar[];
  /** The host is told when a server first listens at one of these ports. */
  watchedPorts?: number[];
  /** And at any other that a program has chosen. */
  watchesAll?: boolean;
  /** Authorities to add to the guest's, as PEM: the gate's if it opens TLS, and the host's if the guest lacks them. */
  trust?: string;
  /** Set where the channel is dialled. */
  channel?: GateAddress & { id: string; token: string };
  /** The command's stdio and status travel in the channel. A launcher with STDIO_CHANNEL knows that already. */
  carriesStdio?: boolean;
  /** If set, stdin starts with more variables: eight hex digits that give a length, then that many bytes of JSON. */
  secretsOnStdin?: boolean;
  /** The command's stdio is pipes that it can open by name. The launcher's own may be sockets, or another user's. */
  realPipes?: boolean;
  /** Its stderr goes to its stdout, so that the order of the two is kept. */
  mergeOutput?: boolean;
  /** The command gets a terminal of the guest's own, of this size. */
  terminal?: TerminalSize;
}

export interface TerminalSize {
  rows: number;
  columns: number;
}

/** The launcher makes `gitDir` lead to the private git directory `source`, and `view` to what was there. */
export interface GuestGitDir {
  gitDir: string;
  source: string;
  view: string;
  /** A file, relative to either, that shows whether that has worked. */
  head: string;
}

export interface GuestLink {
  path: string;
  target: string;
  /** It takes the place of a file that the image has there, and joins a folder. */
  overrides?: boolean;
  /** Its target is a folder that is made too. */
  makesTarget?: boolean;
  /** If it cannot be made, the job goes without. */
  isOptional?: boolean;
}

/** A file that is written once for each sandbox, so that what a command changes in it lasts. */
export interface HomeFile {
  path: string;
  text: string;
  mode?: number;
  /** If the image has this file, the text goes at its end. */
  adds?: boolean;
  /** If the file is there, it stays as it is. */
  isDefault?: boolean;
}

export interface Forward {
  /** The address that programs in the guest dial. */
  host: string;
  port: number;
  /** Ways to the same port outside, tried in order. */
  routes: Route[];
  /** It leads to the gate, also where the backend has a way of its own. */
  viaGate?: boolean;
  /** A loopback address of its own to listen at, which the guest's /etc/hosts gives for that host. */
  at?: string;
  /** If set, the command starts only once a server answers there. */
  probe?: 'http' | 'https';
}

export interface ClosedPort {
  port: number;
  routes: Route[];
}

export interface GateAddress {
  port: number;
  routes: Route[];
  /** Without this, the guest also has ways out that are the backend's own. */
  isOnlyWay?: boolean;
}

export function hasOwnWays(channel: GateAddress | undefined): boolean {
  return channel !== undefined && !channel.isOnlyWay;
}

export interface Route {
  host: string;
  /** By CONNECT, through the backend's HTTP_PROXY, or through the channel if that is the only way out. */
  proxied: boolean;
}

export function bothWays(...hosts: string[]): Route[] {
  return hosts.flatMap((host) => [true, false].map((proxied) => ({ host, proxied })));
}

/** An HTTP server that starts together with the command. Connections to it wait until it is ready. */
export interface Sidecar {
  /** Runs first. If it fails, the job ends with the message. */
  before?: { argv: string[]; message: string };
  /** `{port}` stands for a free port. */
  argv: string[];
  /** The variable that tells the command the server's URL. */
  urlVariable: string;
  readyPath: string;
  /** Paths to ask for once it is ready, so that it loads what the command is about to need. */
  warmUp: string[];
  /** Paths that must not answer 404, each with the message that ends the job if it does. */
  needs: { path: string; message: string }[];
}

export type Status =
  | { event: 'started' | 'unsent' }
  | { event: 'exited'; code: number }
  | { event: 'unreachable'; host: string; port: number; message: string }
  | { event: 'listening'; port: number }
  | { event: 'exposed'; message: string }
  | { event: 'failed'; message: string; fix?: string; exitCode?: number };

/** The launcher reports `unsent` when what an ended command has left does not move for this long. */
export const LINGER_MS = 5000;

/** Variables that list options. The guest launcher keeps its own among them, which lead a program to the gate. */
export const OPTION_LISTS = ['NODE_OPTIONS', 'JAVA_TOOL_OPTIONS', 'MAVEN_OPTS'];

/** The guest's own, in its home. */
export const PNPM_STORE = '.pnpm-store';

/** Tells redirect.ts which local port stands for each `host:port`. */
export const REDIRECT_VARIABLE = 'AGOR_SANDBOX_REDIRECTS';

/** Holds NODE_EXTRA_CA_CERTS for the command. Set outright, it would triple the launcher's own start-up. */
export const NODE_CA_VARIABLE = 'AGOR_SANDBOX_NODE_CA';

/** The launcher's port at which redirect.ts asks for every other connection. */
export const TUNNEL_VARIABLE = 'AGOR_SANDBOX_TUNNEL';

/** Names the guest launcher's descriptor that is the channel, or is STDIO_CHANNEL. */
export const CHANNEL_VARIABLE = 'AGOR_SANDBOX_CHANNEL';
export const STDIO_CHANNEL = 'stdio';
export const CHANNEL_PATHS = {
  orders: '/orders',
  /** A connection to the guest's proxy port. */
  proxy: '/proxy',
  /** A connection that a program made with no proxy, and takes for open. */
  caught: '/caught',
  /** Asks whether a host is left to the backend's own way. */
  route: '/route',
  status: '/status',
  inbound: '/inbound',
  stdio: '/stdio',
  /** Carries the ids of streams for the host to reset, in four bytes each. */
  resets: '/resets',
  /** Is answered once the host holds nothing that the guest has sent. */
  sent: '/sent',
};
export const CHANNEL_SETTINGS = { maxFrameSize: 64 * 1024 };
/**
 * A window is how much can be on its way at once. These are only for a guest whose writes never wait, which says so by
 * asking for `whole`. The host takes less for each stream, since the guest is not trusted.
 */
export const WIDE_WINDOWS = { whole: 1024 * 1024, streamToHost: 256 * 1024 };
/** For a channel that is dialled. Both ends know the key, so there is no certificate. */
export const CHANNEL_TLS = { ciphers: 'ECDHE-PSK-CHACHA20-POLY1305', maxVersion: 'TLSv1.2' } as const;
/** Holds a request's argument, or the reason for a refusal. */
export const DETAIL_HEADER = 'agor-sandbox-detail';
export const CODE_HEADER = 'agor-sandbox-code';

/** What the host tells the guest launcher while a job runs. `connect` is a port of the guest's loopback. */
export type Order =
  { signal: NodeJS.Signals } | { resize: TerminalSize } | { forward: Forward } | { connect: number; id: string };

/** Debian's, Red Hat's, SUSE's and Alpine's. */
export const SYSTEM_STORES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

/** The variables by which programs are told of a file of certificates. */
export const CA_VARIABLES = ['SSL_CERT_FILE', 'CURL_CA_BUNDLE', 'REQUESTS_CA_BUNDLE', 'GIT_SSL_CAINFO', 'PIP_CERT'];

/** Marks an answer as the daemon filter's, and not the daemon's own. */
export const FILTER_HEADER = 'agor-sandbox-filter';

/** The guest launcher writes it in its home. The places are those of Chromium, Chrome and Chrome for Testing. */
export const CHROMIUM_POLICY = {
  inHome: '.agor-sandbox/trust/chromium.json',
  places: ['chromium', 'opt/chrome', 'opt/chrome_for_testing'].map(
    (folder) => `/etc/${folder}/policies/managed/agor-sandbox.json`,
  ),
};
