import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { serve } from '../gate/support.js';
import { makeQuickWorld, write } from '../support/world.js';

/** Puts a bwrap on the world's PATH whose new networks hand out only these ports. */
async function narrowPorts(world, first, last) {
  const bwrap = (await execa('which', ['bwrap'])).stdout;
  const [gain, drop] = process.getuid() === 0 ? ['', ''] : ['--cap-add CAP_NET_ADMIN', 'setpriv --inh-caps -net_admin'];
  const script = `#!/bin/sh
    case "$*" in *'--dev-bind / / --'*) ;; *) exec ${bwrap} "$@" ;; esac
    while [ "$1" != -- ]; do options="$options $1"; shift; done; shift
    exec ${bwrap} $options ${gain} -- sh -ec 'echo ${first} ${last} >/proc/sys/net/ipv4/ip_local_port_range; exec ${drop} "$@"' sh "$@"`;
  write(join(world.root, 'bin/bwrap'), script, 0o755);
}

t.test("the guest launcher's own listeners take no port that a forward needs", async (t) => {
  const world = await makeQuickWorld(t, { usesProxy: true });
  const first = await serve(t, '127.0.0.1');
  // The kernel tries the lower half of its range first.
  await narrowPorts(world, first, first + 19);
  const allowed = Array.from({ length: 12 }, (_, index) => first + index);
  const { stdout, stderr } = await world.inGuest(
    `echo \${HTTP_PROXY##*:}; curl -sS -m 10 http://localhost:${first}`,
    {},
    ['--allow', allowed.map((port) => `localhost:${port}`).join()],
  );
  const [proxy, answer] = stdout.split('\n');
  t.ok(proxy >= first + 12 && proxy <= first + 19, `the proxy is at ${proxy}, above ${allowed.at(-1)}`, { stderr });
  t.match(answer, /served/);
});
