import { dirname, join, relative } from 'node:path';
import { linkOver, makeRealFolder, removeLinkOver } from '../base/guest-files.ts';
import { contains, realPath } from '../base/paths.ts';
import type { Settings } from '../settings/settings.ts';
import { PACKAGES, readState, STATE_PARTS, writeState } from './folder.ts';

/** The folders of a home for which the XDG variables send programs to an agent folder. */
const MOVED = { '.cache': STATE_PARTS.cache, '.local/share': STATE_PARTS.data };
/** These must stay writable. */
const OURS = [PACKAGES, `${STATE_PARTS.data}/opencode`];

/** The host's paths, by their place in an agent folder. One that lies inside another needs no link of its own. */
function placesOf({ home, homePath }: Settings): [place: string, path: string][] {
  const isBelow = (folder: string, path: string) => path !== folder && contains(folder, path);
  return Object.entries(MOVED).flatMap(([folder, part]) =>
    [...new Set(homePath)]
      .filter((path) => isBelow(join(home, folder), path) && !homePath.some((other) => isBelow(other, path)))
      .map((path): [string, string] => [join(part, relative(join(home, folder), path)), path])
      .filter(([place]) => !OURS.some((ours) => contains(ours, place))),
  );
}

/** Shows the paths of `--home` where those variables lead, in place of the last turn's. No guest may be at work there. */
export function showHomePaths(folder: string, settings: Settings): void {
  const record = readState(folder);
  if (!record) return;
  const state = { ...record, folder };
  const inState = (place: string) => {
    makeRealFolder(state.folder, dirname(place));
    return join(state.folder, place);
  };
  for (const place of state.shown ?? []) removeLinkOver(inState(place));
  const places = placesOf(settings);
  const shown = places.map(([place]) => place);
  if (String(shown) !== String(state.shown ?? [])) writeState({ ...state, shown });
  for (const [place, path] of places) linkOver(inState(place), realPath(path));
}
