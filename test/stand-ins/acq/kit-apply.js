// Puts kits into a running guest. Whatever fails is only a warning, so exit 0 does not mean ready.
import { chmodSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { BUILT_IN } from './kit-sources.js';
import { put } from './state.js';
import { agentIds } from './vm/image.js';
import { runInGuest, stopMachine } from './vm/machine.js';

const PHASES = ['install', 'initFiles', 'startup'];
const SAFE_PATH = /^[\w./-]+$/;
const warn = (message) => console.error(`acq: warning: ${message}`);
const onOutput = (channel, chunk) => process[channel].write(chunk);

export function applyBuiltIn(folder, { oldAwk }) {
  put(join(folder, 'root/var/etc/gitconfig'), BUILT_IN.gitconfig);
  for (const [path, text] of Object.entries(BUILT_IN.files)) {
    if (oldAwk) warn(`skipped ${path}: invalid mode`);
    else put(join(folder, 'root', path), text, 0o755);
  }
  console.log('usai-provider: wrote the OpenCode settings');
}

function msbFiles(kit, { oldAwk }) {
  return kit.files.flatMap(({ path, mode, source = '' }) => {
    const from = join(kit.ref, source);
    if (mode && (oldAwk || !/^[0-7]{3,4}$/.test(mode))) warn(`skipped ${path}: invalid mode`);
    else if (!SAFE_PATH.test(path + source) || !path.startsWith('/')) warn(`skipped ${path}: unsafe path`);
    else if (source && existsSync(from)) return [{ from, path, mode }];
    return [];
  });
}

function sbxFiles(kit) {
  const home = join(kit.ref, 'files/home');
  return (existsSync(home) ? readdirSync(home, { recursive: true }) : [])
    .map((name) => ({ from: join(home, name), path: join('/home/agent', name) }))
    .filter(({ from }) => statSync(from).isFile());
}

async function copyIn(folder, { from, path, mode = '644' }) {
  const script = 'mkdir -p "$(dirname "$0")" && cat > "$0" && chmod "$1" "$0"';
  const { code } = await runInGuest(folder, { argv: ['sh', '-c', script, path, mode], input: readFileSync(from) });
  return code === 0;
}

function commandLine(backend, { phase, argv, background }) {
  if (phase === 'startup' && background === 'true') return ['sh', '-c', '"$@" >/dev/null 2>&1 &', 'sh', ...argv];
  const isScript = argv.length === 3 && argv[0] === 'sh' && argv[1] === '-c';
  return backend === 'sbx' && phase === 'install' && !isScript ? ['sh', '-c', argv.join(' ')] : argv;
}

async function runCommand(folder, backend, kit, command) {
  const asRoot = ['0', 'root'].includes(command.user);
  const env = { HOME: asRoot ? '/root' : '/home/agent', ...kit.environment };
  // The jail has one user, so root's folder is locked while anyone else's command runs.
  const rootsFolder = join(folder, 'root/var/lib/acq');
  if (!asRoot) chmodSync(rootsFolder, 0o555);
  const ids = agentIds(folder).join();
  const { code } = await runInGuest(folder, { argv: commandLine(backend, command), env, onOutput });
  if (!asRoot) chmodSync(rootsFolder, 0o755);
  // The jail's one user is fixed when it starts.
  if (agentIds(folder).join() !== ids) await stopMachine(folder);
  if (code !== 0) warn(`a ${command.phase} command of ${kit.ref} failed`);
}

export async function applyKit(folder, backend, kit, options) {
  if (backend === 'msb' && kit.msbShortcut) return;
  for (const file of backend === 'msb' ? msbFiles(kit, options) : sbxFiles(kit)) {
    const copied = await copyIn(folder, file);
    if (!copied || (backend === 'msb' && statSync(file.from).size === 0)) {
      warn(`${file.path} did not arrive; the rest of ${kit.ref} is skipped`);
      return;
    }
  }
  const valid = ({ phase, user = '', argv }) => PHASES.includes(phase) && /^[\w-]*$/.test(user) && argv.length > 0;
  if (!kit.commands.every(valid)) warn(`skipped a command of ${kit.ref}`);
  const ordered = PHASES.flatMap((phase) => kit.commands.filter((command) => command.phase === phase));
  for (const command of ordered.filter(valid)) await runCommand(folder, backend, kit, command);
}
