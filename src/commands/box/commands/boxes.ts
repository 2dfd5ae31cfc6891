import { table } from '../../../base/table.ts';
import { confirm } from '../backend-check.ts';
import type { Call } from '../call.ts';
import { reportStop, stopBox } from '../end.ts';
import { findBox, findEntry, listTasks } from '../find.ts';
import { boxIds, readBoxes } from '../store/boxes.ts';
import { answer, fieldLines, reportTrouble } from '../text.ts';
import { boxView } from '../views.ts';

const ENDED_SHOWN = 20;

export async function list({ settings, flags }: Call): Promise<number> {
  const { stateDir } = settings;
  const [live, ended] = [boxIds(stateDir, 'live'), boxIds(stateDir, 'ended')];
  const recent = flags.all ? ended : ended.slice(0, ENDED_SHOWN);
  // A box that ends just now can be in both folders' listings.
  const own = readBoxes(stateDir, [...new Set([...live, ...recent])]);
  const tasks = listTasks(stateDir);
  const { entries, troubles } = await confirm(stateDir, [...tasks.found, ...own.found]);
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

export async function view({ settings, words: [name = ''] }: Call): Promise<number> {
  const { entries, troubles } = await confirm(settings.stateDir, [findEntry(settings.stateDir, name)]);
  for (const box of entries.map(boxView)) answer(settings, { box }, fieldLines(box));
  return reportTrouble(troubles);
}

export async function stop({ settings, words: [name = ''] }: Call): Promise<number> {
  const { stateDir } = settings;
  const box = await stopBox(stateDir, findBox(stateDir, name));
  answer(settings, { box: boxView(box) }, `${box.id} ${box.state}`);
  return reportStop(stateDir, box);
}
