import { Exit, Failure } from '../base/failure.ts';
import { expandPath, isDirectory, realPath } from '../base/paths.ts';
import { LOOPBACK } from '../net/listen.ts';
import type { Invocation } from '../settings/settings.ts';
import { serve } from './servers/main.ts';

const SHORTEST_TOKEN = 16;

/** The `serve` command. */
export async function run({ settings, flags, words: [name] }: Invocation): Promise<number> {
  const text = (flag: string) => (typeof flags[flag] === 'string' ? flags[flag] : undefined);
  const folder = (flag: string) => {
    const given = text(flag);
    const path = given && realPath(expandPath(given, settings.home, '.'));
    if (!path || isDirectory(path)) return path;
    throw new Failure(Exit.usage, `--${flag} ${given} is not a folder.`, 'Create it, or correct the flag.');
  };
  if (name !== 'builder' && name !== 'provisioner') {
    const what = name === undefined ? '"serve" needs the name of a service.' : `there is no service "${name}".`;
    throw new Failure(Exit.usage, what, 'Name builder or provisioner.');
  }
  const port = Number(/^\d+$/.exec(text('port') ?? '')?.[0]);
  if (!(port <= 65535)) throw new Failure(Exit.usage, '"serve" needs a --port up to 65535.', 'Use 0 for a free one.');
  const token = text('token') ?? process.env.API_TOKEN ?? '';
  if (token.length < SHORTEST_TOKEN || !/^[!-~]+$/.test(token)) {
    const what = `"serve" needs a token of at least ${SHORTEST_TOKEN} ASCII characters, without spaces.`;
    throw new Failure(Exit.usage, what, 'Set one with: export API_TOKEN=$(openssl rand -hex 24)');
  }
  const address = text('bind-address') ?? LOOPBACK;
  await serve({
    name,
    port,
    address,
    token,
    settings,
    workspace: folder('workspace'),
    deliverTo: folder('deliver-to'),
  });
  return 0;
}
