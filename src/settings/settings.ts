export type BackendName = 'msb' | 'sbx' | 'local';

export interface Mount {
  path: string;
  readOnly: boolean;
}

export type BuiltInService = 'builder' | 'provisioner';

/** The settings of the host services. */
export interface ServiceSettings {
  service: BuiltInService[];
  services?: string;
  policy?: string;
  allowRegistry: string[];
  buildEngine: 'auto' | 'buildah' | 'podman' | 'docker';
  buildNetwork: 'none' | 'private' | 'host';
  buildIsolation: 'oci' | 'chroot';
  allowRepo: string[];
  /** A URL with no slash at its end. */
  gitHost: string;
  gitTokenFile?: string;
  /** In megabytes. */
  cloneLimit: number;
}

/** The settings once flags, environment, file and defaults are merged. Paths are absolute and durations are in ms. */
export interface Settings extends ServiceSettings {
  dryRun: boolean;
  json: boolean;
  backend: BackendName | 'auto';
  acqBin: string;
  acqAgent: string;
  image?: string;
  prefix: string;
  dataHome: string;
  managedRoot: string[];
  kit: string[];
  allow: string[];
  mount: Mount[];
  usaiKeyFile?: string;
  usaiSecret: boolean;
  usaiUrl: string;
  executor?: string;
  guestExecutor?: string[];
  sshAgent: boolean;
  onHost: ('environments' | 'terminals')[];
  prewarm: number;
  createTimeout: number;
  cpus?: string;
  memory?: string;
  stateDir: string;
  /** The settings file, which need not exist. */
  config: string;
  home: string;
  /** The folder with Agor's config.yaml and database. It is also the data home, unless that was moved. */
  agorHome: string;
}

/** What the command line hands to a command. */
export interface Invocation {
  settings: Settings;
  /** The command's own flags. One that was not given is undefined. */
  flags: Record<string, string | boolean | undefined>;
  /** The words after the command's name. */
  words: string[];
  /** The words after `--`. */
  rest: string[];
  /** The settings that came from flags or the environment, as flags, so that another process can be given the same. */
  settingsArgv: string[];
  /** The settings that a launcher would have with these arguments and this environment. */
  settingsFor(argv: string[], env: NodeJS.ProcessEnv): Promise<Settings>;
}
