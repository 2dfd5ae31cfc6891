import { hasSecret, openStore } from './secret-store.js';
import { Failure } from './state.js';

function parse(args) {
  const rest = [...args];
  const words = [];
  const binding = {};
  let global = false;
  while (rest.length > 0) {
    const word = rest.shift();
    if (word === '-g' || word === '--global') global = true;
    else if (word === '--host' || word === '--env') binding[word.slice(2)] = rest.shift();
    else words.push(word);
  }
  const [scope, service] = global || words.length < 2 ? ['', words[0]] : words;
  if (!service) throw new Failure('usage: acq secret set|has|rm (-g | SANDBOX) SERVICE', 2);
  return { scope, service, scoped: global || Boolean(scope), binding: binding.env ? binding : undefined };
}

/** Only the newline is dropped: a carriage return or a space becomes part of the key. */
async function firstLine() {
  let text = '';
  for await (const chunk of process.stdin) {
    text += chunk;
    if (text.includes('\n')) break;
  }
  return text.split('\n')[0];
}

export async function secretSet({ state, backend, args }) {
  const { scope, service, scoped, binding } = parse(args);
  if (backend === 'sbx' && !scoped) throw new Failure('give -g or a sandbox name');
  const atTerminal = process.stdin.isTTY;
  const value = process.env.ACQ_SECRET_TEST_VALUE || (await firstLine());
  if (!value) throw new Failure('the secret is empty');
  const store = openStore(state);
  const usual = backend === 'sbx' && service === 'usai' ? { host: 'api.gsa.usai.gov', env: 'USAI_API_KEY' } : undefined;
  store.set(scope, service, value, binding ?? usual);
  if (state.options.otherIsLoggedOut) throw new Failure('could not pass the secret on to the other backend');
  if (backend === 'msb') return;
  if (store.row(scope, service)) throw new Failure(`sbx already has a ${service} secret for this scope`);
  if (atTerminal || service === 'github') store.setRow(scope, service, value);
  else console.error('acq: stored, but sbx takes a custom secret only at a terminal');
}

export function secretHas({ state, backend, args }) {
  const { scope, service } = parse(args);
  return hasSecret(openStore(state), backend, scope, service) ? 0 : 1;
}

export function secretRm({ state, backend, args }) {
  const { scope, service } = parse(args);
  const store = openStore(state);
  try {
    store.remove(scope, service);
    if (backend === 'sbx') store.removeRow(scope, service);
  } catch {
    // acq exits 0 even when the deletion failed.
  }
}

/** The global secrets. acq prints msb's itself, and passes on the tables of sbx. */
export function secretLs({ state, backend }) {
  const store = openStore(state);
  const known = [
    { service: 'usai', env: 'USAI_API_KEY', host: 'api.gsa.usai.gov' },
    { service: 'github', env: 'GITHUB_TOKEN', host: 'github.com' },
    ...store.customBindings('').filter(({ service }) => service !== 'usai'),
  ].filter(({ service }) => (backend === 'msb' ? store.resolve : store.row)('', service));
  const ofMsb = known.map(({ service, env, host }) => `-g\t${service}\tyes\t${env}@${host}`);
  const ofSbx = [
    'SCOPE      TYPE      NAME     SECRET',
    ...known.filter(({ service }) => service === 'github').map(() => '(global)   service   github   (stored)'),
    '\nCUSTOM SECRETS\nSCOPE      TARGETS   ENV   PLACEHOLDER   SECRET',
    ...known
      .filter(({ service }) => service !== 'github')
      .map(({ env, host }) => `(global)   ${host}   ${env}   sbx-cs-0   ***`),
  ];
  console.log((backend === 'msb' ? ['SCOPE\tSERVICE\tVALUE\tBINDING', ...ofMsb] : ofSbx).join('\n'));
}
