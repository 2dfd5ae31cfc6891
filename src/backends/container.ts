import { Exit, Failure } from '../base/failure.ts';
import { guestDir } from '../model/layout.ts';
import type { Settings } from '../settings/settings.ts';
import { hideProblems } from './fixed-mounts.ts';
import { trustVariables } from './trusted.ts';

/* What the backends share that start a container from an image, as the user who runs us. */

export function containerUser(): { uid: number; gid: number } {
  return { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
}

export function containerProblems(name: string, settings: Settings): Failure[] {
  const needsImage = `the ${name} backend needs an image, with Node 22.12 or later, git and a shell.`;
  const asRoot = `the ${name} backend runs nothing as root, and a guest must own the files that it works on.`;
  return [
    ...(settings.image
      ? []
      : [new Failure(Exit.setup, needsImage, 'Name one with --image; docs/guides/acq.md#a-guest-image has a recipe.')]),
    ...(containerUser().uid === 0
      ? [new Failure(Exit.setup, asRoot, 'Run Agor and agor-sandbox as an ordinary user.')]
      : []),
    ...hideProblems(name, settings, 'where a file cannot be kept covered'),
  ];
}

/** `--memory` as Kubernetes writes it. */
export function memoryQuantity({ memory }: Settings): string | undefined {
  return memory && `${memory.toUpperCase()}i`;
}

export function containerEnv(runDir: string, home: string): Record<string, string> {
  return { HOME: home, LANG: 'C.UTF-8', USER: 'agent', LOGNAME: 'agent', ...trustVariables(guestDir(runDir)) };
}
