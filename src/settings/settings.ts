import type { ValuesOf } from './option.ts';
import type { SERVICE_OPTIONS } from './service-options.ts';
import type { OPTIONS } from './table.ts';

export type ServiceSettings = ValuesOf<typeof SERVICE_OPTIONS>;
export type BuiltInService = ServiceSettings['service'][number];

/** The settings once flags, environment, file and defaults are merged. Paths are absolute and durations are in ms. */
export interface Settings extends ValuesOf<typeof OPTIONS> {
  dataHome: string;
  home: string;
  /** The folder with Agor's config.yaml and database. It is also the data home, unless that was moved. */
  agorHome: string;
  /** Where other users' keys lie, once `{user}` has been filled in. */
  keyFolders?: string[];
  /** Where each value that is not a default came from. */
  sources: SettingSource[];
  /** The flags of the settings that were chosen for this program. A variable may be meant for another. */
  chosenFlags: string[];
  /** The same, with the file's sections for a repository that has these names. */
  forRepo(names: string[]): Settings;
}

export interface SettingSource {
  setting: string;
  value: string;
  from: string;
}

export interface LoadedSettings {
  settings: Settings;
  /** Those that came from flags or the environment, as flags, so that another process can be given the same. */
  settingsArgv: string[];
}

/** What the command line hands to a command. */
export interface Invocation extends LoadedSettings {
  /** The command's own flags. One that was not given is undefined. */
  flags: Record<string, string | boolean | undefined>;
  /** The words after the command's name. */
  words: string[];
  /** The words after `--`. */
  rest: string[];
  /** The settings that a launcher would have with these arguments and this environment. */
  loadWith(argv: string[], env: NodeJS.ProcessEnv): Promise<LoadedSettings>;
}
