import { Exit, Failure } from '../../../base/failure.ts';
import { inheritedEnv } from '../../../base/host-env.ts';
import { which } from '../../../base/paths.ts';
import { lastWords, run } from '../../../base/spawn.ts';
import type { ServiceSettings } from '../../../settings/settings.ts';
import type { Engine, Probe } from './engine.ts';
import { openPrivateStore } from './private-store.ts';
import { openSharedStore } from './shared-store.ts';

const ENGINES = ['buildah', 'podman', 'docker'] as const;

const probe: Probe = async (argv, env) => {
  const result = await run(argv, { env: { ...inheritedEnv(), ...env }, timeoutMs: 10_000 });
  return result.code === 0 ? undefined : lastWords(result, 1);
};

/** The first engine that works. Being installed is not enough: a Docker client often has no daemon. */
export async function findEngine(settings: ServiceSettings): Promise<Engine> {
  if (settings.buildIsolation === 'chroot' && settings.buildNetwork === 'private') {
    throw new Failure(Exit.usage, 'chroot isolation has no private network.', 'Set --build-network to none or host.');
  }
  const troubles: string[] = [];
  for (const name of ENGINES.filter((each) => settings.buildEngine === 'auto' || settings.buildEngine === each)) {
    const program = which(name);
    let engine: Engine | string = 'not on PATH';
    if (program) {
      engine = await (name === 'docker' || process.platform !== 'linux'
        ? openSharedStore(name, program, settings, probe)
        : openPrivateStore(name, program, settings, probe));
    }
    if (typeof engine !== 'string') return engine;
    troubles.push(`${name}: ${engine}`);
  }
  const fix = 'Run "sudo apt-get install -y buildah runc", or start Docker.';
  throw new Failure(Exit.setup, `the builder has no engine that works (${troubles.join('; ')}).`, fix);
}
