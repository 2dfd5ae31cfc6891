// Saves what the built command stores and prints, as the fixture of a release: node test/compat/capture.js COMMIT
import { join } from 'node:path';
import { PLANT } from '../support/plants.js';
import { printed, watchdogsMentioning } from '../support/wait.js';
import { makeWorld, tokenFor, write } from '../support/world.js';
import { packState } from './stored.js';
import { readSurface } from './surface.js';

const teardowns = [];
const t = { teardown: (work) => teardowns.push(work) };

/** Each tool's conversation, a login and a setting, where the real tools keep them. */
const converse = (user) => `put() { mkdir -p "$(dirname "$1")"; echo ${user} > "$1"; }
  put $CLAUDE_CONFIG_DIR/projects/app/${user}.jsonl; put $CLAUDE_CONFIG_DIR/.credentials.json
  put $CLAUDE_CONFIG_DIR/settings.json; put $CODEX_HOME/auth.json
  put $CODEX_HOME/sessions/2026/12/01/rollout-${user}.jsonl; put ~/.gemini/tmp/app/chats/${user}.json
  put $XDG_DATA_HOME/opencode/opencode.db; put $XDG_DATA_HOME/opencode/auth.json; put $XDG_CACHE_HOME/tool/cached`;

/** A task that plants a setting, and whose launcher and watchdog then die. */
async function abandonTask(world) {
  const running = world.inGuest(`${PLANT}; echo running; sleep 600`);
  await printed(running, 'running');
  const [watchdog] = watchdogsMentioning(world.root);
  for (const pid of [watchdog.pid, running.pid]) process.kill(pid, 'SIGKILL');
  await running;
}

async function capture(backend, work) {
  const world = await makeWorld(t, { backend });
  await work(world);
  const files = packState(world);
  await world.cli(['gc']);
  return files;
}

const fixture = {
  ...(await readSurface(t)),
  deadTask: { local: await capture('local', abandonTask), msb: await capture('msb', abandonTask) },
  agentState: await capture('local', async (world) => {
    for (const user of ['user-1', 'user-2']) {
      await world.launch(world.payload({ script: converse(user) }, { sessionToken: tokenFor(user) }));
    }
  }),
  boxes: await capture('local', (world) =>
    world.cli(['box', 'fanout', world.repo, '--labels', 'kept', '--wait', '--', 'echo', 'its output']),
  ),
};
write(join(import.meta.dirname, 'releases', `${process.argv[2]}.json`), `${JSON.stringify(fixture, null, 2)}\n`);
for (const work of teardowns.reverse()) await work();
