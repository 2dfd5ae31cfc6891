import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { inheritedEnv } from '../../base/host-env.ts';
import { packageFile } from '../../base/package.ts';
import { realPath, which } from '../../base/paths.ts';
import { quoteWord } from '../../base/shell.ts';
import { readKeyFile } from '../../model/key-file.ts';
import { quickStep, runStep } from '../../model/step.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Backend, Driver } from '../driver.ts';
import { hideProblems } from '../fixed-mounts.ts';
import { planAcq } from './acq-plan.ts';
import { checkAcq } from './checks.ts';
import { acqEnv } from './env.ts';
import { namedVariables, refusalOfUnnamed } from './global-secrets.ts';
import { msb } from './msb.ts';
import { sbx } from './sbx.ts';
import { BALANCED_HOSTS, tierHosts } from './tier.ts';

const FLAVOURS = { msb, sbx };
const LOCAL_HINT = 'On a host that cannot run a VM, use --backend local.';

interface Version {
  backend?: keyof typeof FLAVOURS;
  backendVersion?: string;
  cloneDir?: string;
}

export async function askVersion(program: string, settings: Settings): Promise<Version> {
  const env = { ...inheritedEnv(), ...acqEnv(settings.backend) };
  const { stdout } = await runStep(quickStep('acq version', [program, 'version'], settings), { env });
  return {
    backend: /^\s*backend:\s+(msb|sbx)\b/m.exec(stdout)?.[1] as Version['backend'],
    backendVersion: /^\s*backend ver:\D*(\d+\.\d+\.\d+)/m.exec(stdout)?.[1],
    cloneDir: /^\s*clone dir:\s+(.+)$/m.exec(stdout)?.[1],
  };
}

/** The key to set for each sandbox, or why there cannot be one. Undefined means acq's global key. */
function ownKey(settings: Settings, takesKeyFile: boolean): string | Failure | undefined {
  if (!settings.usaiSecret || settings.usaiKeyFile === undefined) return undefined;
  if (takesKeyFile) return readKeyFile(settings.usaiKeyFile);
  // Then the file is the gate's.
  if (settings.usaiFor.length > 0) return undefined;
  const fix = `Run "${quoteWord(settings.acqBin)} --backend sbx secret set -g usai" at a terminal, and drop --usai-key-file.`;
  return new Failure(Exit.setup, 'sbx cannot take a key from a file; it only uses a global one.', fix);
}

/** Asks acq whether the global key that it would refuse to create without is there. */
async function checkGlobalKey(program: string, name: string, settings: Settings): Promise<Failure | undefined> {
  const step = quickStep('acq secret has', [program, 'secret', 'has', '-g', 'usai'], settings);
  if ((await runStep(step, { env: { ...inheritedEnv(), ...acqEnv(name) } })).code === 0) return undefined;
  const other = name === 'msb' && settings.usaiSecret ? ', or name a key file with --usai-key-file' : '';
  const fix = `Run "${quoteWord(settings.acqBin)} --backend ${name} secret set -g usai" at a terminal${other}.`;
  return new Failure(Exit.setup, 'acq has no USAi key, and creates no sandbox without one.', fix);
}

export async function openAcq(driver: Driver, settings: Settings, usesUsai: boolean): Promise<Backend> {
  const problems: Failure[] = [];
  const notes: string[] = [];
  const program = which(settings.acqBin);
  let version: Promise<Version> | undefined;
  const ask = () => {
    version ??= program ? askVersion(program, settings) : Promise.resolve({});
    return version;
  };

  // Detection can change between create and rm, so it is asked once and then pinned.
  const detected = settings.backend === 'auto' ? (await ask()).backend : (settings.backend as Version['backend']);
  if (!program) {
    const fix = `Install it from github.com/GSA-TTS/agentic-coding-quickstart, or name it with --acq-bin. ${LOCAL_HINT}`;
    problems.push(new Failure(Exit.setup, `acq was not found (looked for ${quoteWord(settings.acqBin)}).`, fix));
  } else if (!detected) {
    problems.push(new Failure(Exit.setup, 'acq found no backend.', `Install msb or sbx. ${LOCAL_HINT}`));
  }
  if (!detected) notes.push('assuming the msb backend.');
  const name = detected ?? 'msb';

  const cloneDir = async () => {
    const beside = program && dirname(realPath(program));
    return beside && existsSync(join(beside, BALANCED_HOSTS)) ? beside : (await ask()).cloneDir;
  };
  const hosts = await tierHosts(cloneDir);
  const letsIn = settings.acqSecret.length > 0;
  const named = letsIn && program ? await namedVariables(program, name, settings) : [];
  if (named instanceof Failure) problems.push(named);
  const secrets = [...(usesUsai ? ['USAI_API_KEY'] : []), ...(named instanceof Failure ? [] : named)];
  const flavour = await FLAVOURS[name]({ settings, secrets, tierHosts: hosts });
  const needsKey = usesUsai || !flavour.worksWithoutKey;
  const key = needsKey ? ownKey(settings, flavour.takesKeyFile) : undefined;
  const ownStore = flavour.takesKeyFile && settings.usaiSecret && settings.usaiKeyFile !== undefined && !letsIn;
  if (key instanceof Failure) problems.push(key);
  const sshAgent = settings.sshAgent ? process.env.SSH_AUTH_SOCK : undefined;
  if (settings.sshAgent && !sshAgent) {
    const fix = 'Newer Agor drops it, so start the template with "exec env SSH_AUTH_SOCK=/path/to/socket".';
    problems.push(new Failure(Exit.setup, '--ssh-agent needs SSH_AUTH_SOCK, which is not set.', fix));
  }

  problems.push(...hideProblems(name, settings, 'whose guest has root and could uncover the files'));

  const kitTemplate = readFileSync(packageFile('kits', 'agor-daemon-egress', 'spec.yaml'), 'utf8');
  const host = {
    name,
    acq: program ?? settings.acqBin,
    flavour,
    settings,
    kitTemplate,
    tierHosts: hosts,
    ownKey: key !== undefined,
    ownStore,
    sshAgent,
  };
  const backend: Backend = {
    name,
    driver,
    problems,
    notes,
    key: typeof key === 'string' ? key : undefined,
    keyProblem: key instanceof Failure ? key : undefined,
    secretStore: {
      takesKeyFile: flavour.takesKeyFile,
      findMissingKey: async () =>
        program && needsKey && key === undefined ? checkGlobalKey(program, name, settings) : undefined,
      findUnnamed: async () =>
        program && flavour.bindsEverySecret ? refusalOfUnnamed(program, name, settings) : undefined,
    },
    hostRoutes: flavour.everyRoute,
    checkHost: async () => checkAcq({ ...backend, program }, settings),
    spec: { trusted: [['acq', program]] },
    plan: (request) => planAcq(request, host),
  };
  return backend;
}
