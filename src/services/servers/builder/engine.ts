import type { Reference } from './reference.ts';

export interface BuildFiles {
  dockerfile: string;
  context: string;
  /** Where the engine writes the image's id. */
  idFile: string;
}

/** What a caller chooses of a build, besides its files. */
export interface BuildChoices {
  build_args: Record<string, string>;
  target?: string;
}

/** Every engine spells these alike. An argument always has a value, since one without would be taken from the host. */
export function choiceFlags({ build_args: args, target }: BuildChoices): string[] {
  const flags = Object.entries(args).map(([name, value]) => `--build-arg=${name}=${value}`);
  return target === undefined ? flags : [...flags, `--target=${target}`];
}

/** Runs one command of the engine, and says whether it succeeded. */
export type Runner = (argv: string[]) => Promise<boolean>;

/** Images have no name in an engine. The builder keeps their tags, so a caller's tag can replace none of the host's. */
export interface Engine {
  name: string;
  /** The variables that its commands need. */
  env: Record<string, string>;
  /** A private folder for copies of contexts. */
  scratch: string;
  pull(image: Reference): string[];
  build(files: BuildFiles, choices: BuildChoices): string[];
  push(id: string, destination: Reference, run: Runner): Promise<boolean>;
  remove(id: string): string[];
}

/** Runs a command that shows whether something works here. Returns why it does not. */
export type Probe = (argv: string[], env?: Record<string, string>) => Promise<string | undefined>;

/** Room for images: /tmp is often in memory. podman limits the length of its paths. */
export const SCRATCH = ['/var/tmp', 'agor-build-'] as const;
