import { spawnSync } from 'node:child_process';
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  rmSync,
  statSync,
  symlinkSync,
  type WriteFileOptions,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import type { GuestLink, HomeFile } from '../protocol/job.ts';
import { behindImageLink, makeRoom } from './home.ts';

export function expandHome(path: string): string {
  return path.replace(/^~(?=\/)/, () => process.env.HOME ?? '/');
}

/** Makes `path` lead to `target`, unless something is there already. */
function link(path: string, target: string): void {
  if (existsSync(path)) return;
  try {
    makeRoom(path, { kind: 'link', target });
    mkdirSync(dirname(path), { recursive: true });
    symlinkSync(target, path);
  } catch (error) {
    // In a VM the folders above a mount belong to root, and the agent has sudo.
    spawnSync('sudo', ['-n', 'sh', '-c', 'mkdir -p -- "$1" && ln -s -- "$2" "$3"', 'sh', dirname(path), target, path]);
    if (!existsSync(path)) throw new Error(`${path} could not be linked to ${target}: ${(error as Error).message}`);
  }
}

function override(spelled: string, target: string): void {
  const path = behindImageLink(spelled);
  const there = lstatSync(path, { throwIfNoEntry: false });
  if (there?.isDirectory() && statSync(target).isDirectory()) {
    for (const name of readdirSync(target)) override(join(path, name), join(target, name));
    return;
  }
  if (there) makeRoom(path, { kind: 'link', target });
  if (there?.isFile()) rmSync(path, { force: true });
  link(path, target);
}

export function makeLink({ path, target, overrides, makesTarget, isOptional }: GuestLink): void {
  try {
    if (makesTarget) mkdirSync(expandHome(target), { recursive: true });
    (overrides ? override : link)(expandHome(path), expandHome(target));
  } catch (error) {
    if (!isOptional) throw error;
  }
}

export function makeFile(path: string, text: string, options?: WriteFileOptions): void {
  makeRoom(path, { kind: 'file' });
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, options);
}

export function makeHomeFiles(files: HomeFile[]): void {
  const done = expandHome('~/.agor-sandbox/has-files');
  if (files.length === 0 || existsSync(done)) return;
  for (const { path, text, mode, adds, isDefault } of files) {
    if (isDefault && existsSync(expandHome(path))) continue;
    makeFile(expandHome(path), text, { mode, flag: adds ? 'a' : 'w' });
  }
  makeFile(done, '');
}
