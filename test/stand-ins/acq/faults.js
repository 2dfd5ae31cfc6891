import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Failure, put } from './state.js';

const STEPS = ['version', 'secret has', 'secret ls', 'secret set', 'create', 'exec', 'rm', 'secret rm', 'ls'];
const MODES = ['fail', 'fail-late', 'hang', 'hang-late', 'delay'];

export function addFault(state, fault) {
  if (!STEPS.includes(fault.step)) throw new Error(`step must be one of: ${STEPS.join(', ')}`);
  if (!MODES.includes(fault.mode)) throw new Error(`mode must be one of: ${MODES.join(', ')}`);
  rmSync(state.path('reached', fault.step), { force: true });
  state.append('faults', { ...fault, id: randomUUID() });
}

/** The first fault for this step that has a turn left. Making a folder claims a turn atomically. */
export function claimFault(state, step) {
  return state.read('faults').find((fault) => {
    if (fault.step !== step) return false;
    if (!Number.isFinite(fault.times)) return true;
    const turns = Array.from({ length: fault.times }, (_, turn) => state.path('turns', `${fault.id}-${turn}`));
    return turns.some((turn) => mkdirSync(turn, { recursive: true }));
  });
}

export const isLate = (fault) => Boolean(fault?.mode.endsWith('-late'));

/** Tells `reached` that the step is under way, then acts out the fault, if any. */
export async function strike(state, step, fault) {
  if (STEPS.includes(step)) put(state.path('reached', step), '');
  if (!fault) return;
  if (fault.mode === 'delay') await sleep(fault.ms ?? 500);
  if (fault.mode.startsWith('fail')) throw new Failure(`${step} failed (injected fault)`);
  if (fault.mode.startsWith('hang')) {
    while (existsSync(state.path())) await sleep(200);
    throw new Failure('the stand-in was removed');
  }
}
