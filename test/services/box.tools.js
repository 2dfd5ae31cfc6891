import { join } from 'node:path';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { usualOrFull } from '../support/breadth.js';
import { write } from '../support/world.js';
import { answers, CALL, listEcho, writePolicy } from './support.js';

for (const backend of usualOrFull(['local'], ['local', 'msb'])) {
  t.test(`${backend}: a box keeps its services from one command to the next, until it stops`, async (t) => {
    const world = await makeBoxWorld(t, { backend });
    write(join(world.worktree, 'Dockerfile'), 'FROM scratch\nCOPY README.md /\n');
    const policy = writePolicy(world, { builder: { access: 'full' }, echo: { access: 'read-only' } });
    await world.create('--label', 'one', '--service', 'builder', '--services', listEcho(world), '--policy', policy);
    const [built] = answers(await world.sh('one', `${CALL}call POST $BUILDER_URL/build '{"tag": "app"}'`));
    const [images, denied] = answers(
      await world.sh('one', `${CALL}call GET $BUILDER_URL/images; call POST $ECHO_URL/`),
    );
    t.equal(built.status, 200);
    t.match(images.body.images, [{ tag: 'app', id: built.body.image_id }]);
    t.equal(denied.status, 403);
    await world.json(['stop', 'one']);
    t.same(await world.untilClean(), []);
  });
}
