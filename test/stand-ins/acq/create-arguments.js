import { realpathSync, statSync } from 'node:fs';
import { basename } from 'node:path';
import { acqFolder, Failure, readIfThere } from './state.js';

const VALUE_FLAGS = ['--name', '--template', '-t', '--profile', '--cpus', '--memory', '-m', '--kit', '--image'];
const statOf = (path) => statSync(path, { throwIfNoEntry: false });
const slug = (text) => text.toLowerCase().replace(/[^a-z0-9]+/g, '-');

function split(backend, args) {
  const rest = [...args];
  const flags = { kits: [] };
  const words = [];
  while (rest.length > 0) {
    const word = rest.shift();
    const [, flag = word, inline] = /^(--[a-z]+)=(.*)$/s.exec(word) ?? [];
    if (flag === '--kit') flags.kits.push(inline ?? rest.shift() ?? '');
    else if (VALUE_FLAGS.includes(flag) || (flag === '--backend' && backend === 'msb')) {
      flags[flag] = inline ?? rest.shift();
    } else if (!word.startsWith('-')) words.push(word);
    // On msb an unknown flag vanishes, and its value is then taken for a mount.
    else if (backend === 'sbx' && !['-q', '--quiet'].includes(word)) throw new Failure(`sbx: unknown flag ${word}`);
  }
  return { flags, words };
}

function toMount(backend, word) {
  const readOnly = word.endsWith(':ro');
  const path = readOnly ? word.slice(0, -3) : word;
  const stat = statOf(path);
  if (!stat?.isDirectory() && !(stat && readOnly && backend === 'sbx')) throw new Failure(`not a directory: ${path}`);
  return { path: realpathSync(path), readOnly };
}

function resources(backend, flags, globalImage) {
  const { ACQ_IMAGE, ACQ_MSB_IMAGE, ACQ_MSB_CPUS: cpus = '2', ACQ_MSB_MEMORY: memory = '4G' } = process.env;
  const image = flags['--image'] || globalImage || ACQ_IMAGE || 'docker/sandbox-templates:shell-docker';
  if (backend === 'sbx') {
    const template = flags['--template'] ?? flags['-t'];
    return { image: template ?? image, cpus: flags['--cpus'], memory: flags['--memory'] ?? flags['-m'] };
  }
  return {
    image: ACQ_MSB_IMAGE || image,
    cpus: /^[1-9]\d*$/.test(cpus) ? cpus : undefined,
    memory: /^[\d.GMgm]+$/.test(memory) ? memory : undefined,
  };
}

/** Those chosen with "acq configure" join unless the variable names some. */
function extraKits() {
  const configured = /^extra_kits: (.*)/m.exec(readIfThere(acqFolder('CONFIG', 'config.yaml')) ?? '')?.[1];
  return (process.env.ACQ_EXTRA_KITS || configured || '').split(/\s+/).filter(Boolean);
}

export function parseCreate({ backend, args, image }) {
  const { flags, words } = split(backend, args);
  const [agent, ...paths] = words;
  if (!agent) throw new Failure('an agent is needed');
  const first = paths[0]?.split(':')[0];
  if (first !== undefined && !statOf(first)?.isDirectory()) throw new Failure(`not a directory: ${first}`);
  if (first === undefined && backend === 'sbx') throw new Failure('sbx: a workspace is needed');
  if (backend === 'sbx' && paths[0].endsWith(':ro')) throw new Failure('sbx: the first workspace must be writable');
  const lines = backend === 'msb' ? paths.flatMap((path) => path.split('\n')).filter(Boolean) : paths;
  return {
    name: flags['--name'] ?? `${slug(agent)}-${slug(basename(first ?? process.cwd()))}`,
    agent,
    kits: [...extraKits(), ...flags.kits],
    clonesWorkspace: process.env.ACQ_CLONE === '1',
    mounts: lines.map((line) => toMount(backend, line)),
    ...resources(backend, flags, image),
  };
}
