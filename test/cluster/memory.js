import { read } from '../support/world.js';

function attempt(path) {
  try {
    return read(path);
  } catch {
    return '';
  }
}

/** The process and its descendants. */
export function wrapperProcesses(pid) {
  const children = attempt(`/proc/${pid}/task/${pid}/children`).split(' ').filter(Boolean);
  return [pid, ...children.flatMap(wrapperProcesses)];
}

/** In MB. Pss counts a page that processes share once in all; Rss counts it once for each. */
export function memoryOf(pids) {
  const rollups = pids.map((pid) => attempt(`/proc/${pid}/smaps_rollup`));
  const total = (name) =>
    rollups.reduce((sum, text) => sum + Number(new RegExp(`^${name}: +(\\d+)`, 'm').exec(text)?.[1] ?? 0), 0) / 1024;
  return { pss: total('Pss'), rss: total('Rss'), processes: pids.length };
}
