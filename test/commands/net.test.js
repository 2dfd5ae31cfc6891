import t from 'tap';
import { makeQuickWorld } from '../support/world.js';

t.test("net and logs take a branch's name, and net sums by host", async (t) => {
  const world = await makeQuickWorld(t);
  await world.inGuest('echo older');
  await world.inGuest('echo newer; curl -s a.example.test; curl -s a.example.test');
  await world.inGuest('echo elsewhere', { cwd: world.addWorktree('other') });
  t.match((await world.cli(['logs', 'feature'])).stdout, 'newer');
  t.match((await world.cli(['net', 'feature'])).stdout, /^[^\n]*a.example.test:80 +2 times[^\n]*$/);
  t.equal((await world.cli(['net', 'feature', '--verbose'])).stdout.split('\n').length, 2);
  t.equal(JSON.parse((await world.cli(['net', 'feature', '--json'])).stdout).connections.length, 2);
});
