/** What is known of one agent. Each has a file in this folder, and a line in tools.ts. */
export interface Tool {
  /** The hosts of its API. */
  hosts: string[];
  /** What old Agor runs from PATH, and what a person types. */
  program?: string;
  usesUsai?: boolean;
  env?: Record<string, string>;
  /** The variables that can hold a key for its API. Agor saves one under the first. */
  keys?: string[];
  /** Where those keys may be sent, if that is not `hosts`. */
  keyHosts?: string[];
  /** The variable in which a user can save another address for its API. */
  baseUrl?: string;
  /** Hosts that it calls for its own ends. No prompt needs them, so their denial draws no advice. */
  ownCalls?: string[];
  /** Set if USAi can stand in for its API: the variable that takes the key word in a box, and others that it needs. */
  translated?: { key: string; env?: Record<string, string> };
  /** The file that spares a user with a key the first-run wizard. In an agent folder it lies in the tool's part. */
  firstRun?: { path: string; text: string };
  /** Set if `run` knows it: what it takes from the shell besides key and address, and what a login needs. */
  direct?: { variables: string[]; loginHosts: string[] };
  state?: ToolState;
  settings?: UserSettings;
}

/** What it keeps in an agent folder. Paths start there. */
export interface ToolState {
  /** The variables that lead it there. */
  variables: Record<string, string>;
  /** What a user's further folders take over from the first: logins, settings and instructions. */
  own: string[];
  /** Folders in which it saves its variables, and so any real key that a turn was given. Each turn removes them. */
  snapshots?: string[];
  /** Where its transcripts are, and which of the files there they are. */
  transcripts?: { folder: string; file: RegExp };
}

export interface Place {
  /** The tool's folder on the host, and for the guest. */
  host: string;
  guest: string;
  /** The worktree and its git directory. */
  workspace: string[];
  /** Whether the guest has a file that a setting names. */
  isShown(path: string): boolean;
}

/** Where a tool finds what its user has told it. Logins and history lie in the same folders, and are not named. */
export interface UserSettings {
  /** Below the home folder, unless `variable` moves it. */
  folder: string;
  variable?: string;
  /** Its part of an agent folder. Without one it is at the same place in the guest's home. */
  part?: string;
  /** The folder of the state that it takes for the user's home. */
  home?: string;
  /** Instructions, skills and the like, as files or folders. A name may start with `*`. */
  entries: string[];
  /** Those of them whose Markdown can import other files. */
  importing?: string[];
  /** Those of them whose JSON and TOML are settings too. */
  moreConfig?: RegExp;
  /** The one that it also writes to. */
  writes?: string;
  /** Files of settings. Each is laid over those before it. */
  config: string[];
  /** The one file that they become, where there are several. */
  configInGuest?: string;
  /** Top-level settings that would not work inside, or that tell of other projects. */
  dropped: string[];
  /** Makes the rest fit the guest. */
  adapt?(config: Record<string, unknown>, place: Place): Record<string, unknown>;
  /** Folders that it also reads, such as that of an administrator's policy. */
  elsewhere: string[];
  /** A file of settings that it keeps in the repository's main checkout, even when it works in another worktree. */
  inCheckout?: string;
  /** The file among its instructions that the briefing goes into. */
  briefing?: string;
}
