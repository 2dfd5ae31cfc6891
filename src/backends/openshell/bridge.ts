import { connect, createServer, isIPv4 } from 'node:net';
import { inheritedEnv } from '../../base/host-env.ts';
import { run } from '../../base/spawn.ts';
import type { Plan } from '../../model/plan.ts';
import { LOOPBACK, listen } from '../../net/listen.ts';
import { joinStreams } from '../../net/streams.ts';
import { passOver } from '../../protocol/debug.ts';
import { HOST_ALIAS } from './plan.ts';

const LOOK_UP = 'dns.lookup(process.argv[1], 4, (_, address) => console.log(address))';

/**
 * On Linux a container knows the host by its address on a bridge, and the gate listens on loopback. So that one
 * address gets the same port. Where it is not this host's, as with Docker Desktop, loopback is reached as it is.
 */
export async function listenOnBridge({ enter, env, guest }: Plan): Promise<void> {
  const { stdout } = await run([...enter, guest.node, '--eval', LOOK_UP, HOST_ALIAS], {
    env: { ...inheritedEnv(), ...env },
    timeoutMs: 60_000,
  });
  const [address, port = 0] = [stdout.trim(), guest.channel?.port];
  if (!isIPv4(address) || address === '0.0.0.0') return;
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (near) =>
    joinStreams(near, connect({ host: LOOPBACK, port, allowHalfOpen: true, noDelay: true })),
  );
  await listen(server.on('error', passOver('the bridge')).unref(), port, address).catch(passOver('the bridge'));
}
