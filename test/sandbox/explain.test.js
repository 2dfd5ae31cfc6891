import t from 'tap';
import { importSource } from '../support/source.js';

const { causeOf } = await importSource('sandbox/explain.ts');

const plan = { guest: { forwards: [{ host: 'localhost', port: 3030 }] } };
const ran = { code: 1, hasStarted: true, troubles: [], isCutOff: false, isOpen: true };
const neverRan = { ...ran, hasStarted: false };
const unreachable = (port) => ({ event: 'unreachable', host: 'localhost', port, message: 'refused' });

for (const [title, evidence, cause] of [
  ['a command that ran owns its code', ran, 'own'],
  ['success stands though a teardown has begun', { ...ran, code: 0, isOpen: false }, 'own'],
  ['a failure under a teardown is put down to that', { ...ran, isOpen: false }, 'removed'],
  ['the time limit explains the kill that it caused', { ...neverRan, code: 137, endedBy: 'time limit' }, 'timed out'],
  ['a SIGKILL from elsewhere is looked into', { ...ran, code: 137 }, 'killed'],
  ['our own SIGKILL is not', { ...ran, code: 137, endedBy: 'kill' }, 'own'],
  ['a status that never came is a lost connection', { ...ran, isCutOff: true }, 'cut off'],
  ['a launcher that said nothing did not start', neverRan, 'not started'],
  ["a server of the plan's is diagnosed", { ...neverRan, troubles: [unreachable(3030)] }, 'unreachable'],
  ['a guest cannot have the host dial another', { ...neverRan, troubles: [unreachable(22)] }, 'not started'],
  ['a running command cannot claim that the daemon is exposed', { ...ran, troubles: [{ event: 'exposed' }] }, 'own'],
]) {
  t.test(title, async (t) => t.equal(causeOf(evidence, plan).event, cause));
}
