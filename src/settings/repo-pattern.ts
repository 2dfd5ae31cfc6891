import { Exit, errorText, Failure } from '../base/failure.ts';
import { type Glob, pathGlob } from '../base/glob.ts';
import { realPath } from '../base/paths.ts';
import type { ToPath } from './option.ts';

/** Reads the heading of a section under `repos:`: a slug, a path, or a glob of either. */
export function repoPattern(pattern: string, place: string, toPath: ToPath): Glob {
  try {
    return pathGlob(
      (/^[/~]/.test(pattern) ? realPath(toPath(pattern)) : pattern).replace(/\/+$/, '').replace(/^\*$/, '**'),
    );
  } catch (error) {
    throw new Failure(
      Exit.usage,
      `${place} has ${errorText(error)} in its pattern.`,
      'Write a slug or a glob, such as acme/*.',
    );
  }
}
