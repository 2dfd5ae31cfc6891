// The `acq` command: global flags, the choice of backend, and dispatch.
import { claimFault, isLate, strike } from './faults.js';
import { acqFolder, Failure, identify, openState, readIfThere } from './state.js';
import { verbs } from './verbs.js';
import { listMachines } from './vm/machine.js';

const [dir, nodeOptions, ...argv] = process.argv.slice(2);
const state = openState(dir);

function splitGlobals() {
  const rest = [...argv];
  const globals = {};
  while (/^--(backend|image)(=|$)/.test(rest[0] ?? '')) {
    const [flag, ...inline] = rest.shift().split('=');
    globals[flag.slice(2)] = inline.length > 0 ? inline.join('=') : rest.shift();
  }
  const words = rest[0] === 'secret' ? 2 : 1;
  return { globals, step: rest.slice(0, words).join(' '), args: rest.slice(words) };
}

function chooseBackend(flag) {
  const configured = () => /^backend:\s*"?(\w+)/m.exec(readIfThere(acqFolder('CONFIG', 'config.yaml')) ?? '')?.[1];
  const { installed } = state.options;
  const detected = installed.length === 2 && listMachines(state.machines('sbx')).length > 0 ? 'sbx' : installed[0];
  const pinned = flag || process.env.ACQ_BACKEND || configured();
  const backend = pinned || detected;
  if (!pinned && installed.includes('sbx')) console.error(`acq: detected ${backend}; pin a backend to hide this line`);
  if (!backend) throw new Failure('');
  if (!['msb', 'sbx'].includes(backend)) throw new Failure(`unknown backend ${backend}`);
  return backend;
}

async function main() {
  const { globals, step, args } = splitGlobals();
  state.append('processes', identify(process.pid));
  state.append('calls', { argv, env: { ...process.env, ...(nodeOptions && { NODE_OPTIONS: nodeOptions }) }, step });
  const ownWords = argv.includes('--') ? argv.slice(0, argv.indexOf('--')) : argv;
  if (!step || ownWords.includes('-h') || ownWords.includes('--help')) {
    console.log('Usage: acq [--backend msb|sbx] [--image REF] COMMAND ...');
    return 0;
  }
  if (step === 'kit') return verbs.kit({ args });
  const backend = chooseBackend(globals.backend);
  if (step !== 'version' && !step.startsWith('secret') && !state.options.installed.includes(backend)) {
    throw new Failure(`${backend} is not installed`);
  }
  if (!Object.hasOwn(verbs, step)) throw new Failure(`${backend} has no command '${step}'`, 2);

  const fault = claimFault(state, step);
  const early = isLate(fault) ? undefined : { step, fault };
  // These two stall inside the backend's own process, where a signal to acq alone does not reach.
  if (early && !['create', 'exec'].includes(step)) await strike(state, step, fault);
  const code = await verbs[step]({ state, backend, args, early, image: globals.image });
  if (!early) await strike(state, step, fault);
  return code;
}

main()
  .catch((error) => {
    if (!(error instanceof Failure)) throw error;
    if (error.message) console.error(`acq: ${error.message}`);
    return error.exitCode;
  })
  .then((code) => {
    process.exitCode = code;
  });
