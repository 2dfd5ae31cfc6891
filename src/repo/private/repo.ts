import { join } from 'node:path';
import type { Say } from '../../base/output.ts';
import { quoteWords } from '../../base/shell.ts';
import { lastWords } from '../../base/spawn.ts';
import { type BareOptions, bareGit } from '../git.ts';
import type { CheckoutState, RepoState } from './state.ts';
import { ensureFile, makeFolder } from './untrusted.ts';

export type Side = 'host' | 'guest';

/**
 * `fill` makes the guest's side the same as the host's. `live` carries both ways. `end` also carries what waits for the
 * end of a turn, and `last` what waits until no guest is left and the guard has been.
 */
export type Stage = 'fill' | 'live' | 'end' | 'last';

/** The repository or one of its submodules, during one pass. Host git never opens `guest`. */
export interface Repo extends Record<Side, string> {
  /** A bare repository of ours, which borrows the host's objects. What is read from the guest is tried there first. */
  staging: string;
  /** Where the guest sees `host`. */
  view: string;
  /** The folder that the sandbox can change. */
  top: string;
  /** This repository's own worktree, and for a linked one its folder in `host`. */
  worktree?: string;
  record?: string;
  isSubmodule: boolean;
  hostConfig: string;
  state: RepoState;
  stage: Stage;
  stateDir: string;
  tell: Say;
  /** Called with the reason when the host could not take something that it may take later. */
  putOff: Say;
}

/** One worktree that the sandbox can change, with its metadata on each side. */
export interface Checkout extends Record<Side, string> {
  key: string;
  worktree?: string;
  state: CheckoutState;
  /** The guest's side is to be made anew from the host's. */
  isFill: boolean;
}

/** The objects that the host holds whole, with their types. */
export type Admitted = Map<string, string>;

/** One kind of thing that a pass has read. `apply` carries it, once the host has the objects that it names. */
export interface Part {
  ids: string[];
  apply(admitted: Admitted): unknown;
}

export const ALTERNATES = 'objects/info/alternates';
export const OBJECT_ID = /^([\da-f]{40}|[\da-f]{64})$/;

export function isEnding({ stage }: Repo): boolean {
  return stage === 'end' || stage === 'last';
}

export function objectFormat(config: string): string {
  return /^\s*objectformat\s*=\s*"?sha256/im.test(config) ? 'sha256' : 'sha1';
}

export function isPartial({ hostConfig }: Repo): boolean {
  return /^\s*(promisor\s*=\s*"?true|partialclone\s*=)/im.test(hostConfig);
}

/** A bare repository with no setting that could run anything. */
export function makeBare(folder: string, { host, hostConfig }: Repo): void {
  const format = objectFormat(hostConfig);
  const extensions =
    format === 'sha1' ? '' : `\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = ${format}\n`;
  makeFolder(join(folder, 'refs'));
  ensureFile(join(folder, 'HEAD'), 'ref: refs/heads/main\n');
  ensureFile(join(folder, 'config'), `[core]\n\tsplitindex = false\n${extensions}`);
  ensureFile(join(folder, ALTERNATES), `${join(host, 'objects')}\n`);
}

/** The output of a call that must not fail. */
export async function gitOutput(gitDir: string, args: string[], options?: BareOptions): Promise<string> {
  const result = await bareGit(gitDir, args, options);
  if (result.code !== 0) throw new Error(`git ${args[0]} failed: ${lastWords(result, 1)}`);
  return result.stdout;
}

/** A command for the user to run on the host. */
export function hostCommand({ host }: Repo, ...args: string[]): string {
  return quoteWords(['git', '-C', host.replace(/\/\.git$/, ''), ...args]);
}

export function linesOf(text: string | undefined): string[] {
  return text?.split('\n').filter(Boolean) ?? [];
}

export function asLines(lines: Iterable<string>): string {
  return [...lines].map((line) => `${line}\n`).join('');
}
