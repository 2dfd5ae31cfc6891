import { Exit, Failure } from '../../base/failure.ts';
import { print, printJson } from '../../base/output.ts';
import { table } from '../../base/table.ts';
import { confirm } from '../../boxes/backend-check.ts';
import { markEnding, reportStop, stopBox } from '../../boxes/end.ts';
import { findBox, findEntry, listTasks } from '../../boxes/find.ts';
import { boxIds, isOver, liveBoxes, readBoxes } from '../../boxes/store/boxes.ts';
import { readEach } from '../../boxes/store/folders.ts';
import type { Invocation } from '../../settings/settings.ts';

import { answer, fieldLines, reportTrouble } from './text.ts';
import { boxView } from './views.ts';

const ENDED_SHOWN = 20;

export async function list({ settings, flags }: Invocation): Promise<number> {
  const { stateDir } = settings;
  const [live, ended] = [boxIds(stateDir, 'live'), boxIds(stateDir, 'ended')];
  const recent = flags.all ? ended : ended.slice(0, ENDED_SHOWN);
  // A box that ends just now can be in both folders' listings.
  const own = readBoxes(stateDir, [...new Set([...live, ...recent])]);
  const tasks = listTasks(stateDir);
  const { entries, troubles } = await confirm(stateDir, [...tasks.found, ...own.found]);
  if (flags.quiet) {
    const wanted = entries.filter((box) => !box.isTask && !box.isApp && (flags.all || !isOver(box)));
    for (const { id } of wanted) print(id);
    return reportTrouble([...troubles, ...own.damaged]);
  }
  const boxes = entries.map(boxView);
  const omitted = ended.length - recent.length;
  const rows = boxes.map((box) => [box.box_id, box.label, box.kind, box.state, box.backend, box.directory]);
  const text = [
    rows.length > 0 ? table([['BOX', 'LABEL', 'KIND', 'STATE', 'BACKEND', 'DIRECTORY'], ...rows]) : 'No boxes.',
    ...(omitted > 0 ? [`${omitted} older boxes have ended too; --all shows them.`] : []),
  ];
  answer(settings, { boxes, omitted }, text.join('\n'));
  return reportTrouble([...troubles, ...own.damaged, ...tasks.damaged]);
}

export async function view({ settings, words: [name = ''] }: Invocation): Promise<number> {
  const { entries, troubles } = await confirm(settings.stateDir, [findEntry(settings.stateDir, name)]);
  for (const box of entries.map(boxView))
    answer(settings, { box }, fieldLines({ ...box, ports: box.ports.map(({ url, port }) => `${url}->${port}`) }));
  return reportTrouble(troubles);
}

/** A name that is wrong does not keep the others from being stopped. */
export async function stop({ settings, flags, words }: Invocation): Promise<number> {
  const { stateDir } = settings;
  if (Boolean(flags.all) === words.length > 0) {
    const what = flags.all ? '"box stop" takes either boxes or --all.' : '"box stop" needs a BOX.';
    throw new Failure(Exit.usage, what, 'Usage: agor-sandbox box stop BOX... | --all');
  }
  const named = readEach(words, (name) => findBox(stateDir, name));
  const chosen = [
    ...new Map(
      [...named.found, ...(flags.all ? liveBoxes(stateDir).filter(({ isApp }) => !isApp) : [])].map((box) => [
        box.id,
        box,
      ]),
    ).values(),
  ];
  // The queued ones go first, so that no slot that comes free starts one of them.
  for (const { id, state } of chosen) if (state === 'queued') await markEnding(stateDir, id, { reason: 'requested' });
  const boxes = await Promise.all(chosen.map((box) => stopBox(stateDir, box)));
  const views = boxes.map(boxView);
  if (settings.json && words.length !== 1) printJson({ boxes: views });
  else for (const box of views) answer(settings, { box }, `${box.box_id} ${box.state}`);
  return Math.max(reportTrouble(named.damaged), ...boxes.map((box) => reportStop(stateDir, box)));
}
