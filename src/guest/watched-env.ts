import { type EnvChanges, PRELOAD_VARIABLE } from '../protocol/standby.ts';

/* Which variables an executor's modules depend on as they load, before all of them are known. */

const realEnv = process.env;

export function change(changes: EnvChanges): void {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) delete realEnv[name];
    else realEnv[name] = value;
  }
}

/** Makes a copy's entry follow the variable, until the module sets it. */
function follow(copy: object, name: string): void {
  Object.defineProperty(copy, name, {
    configurable: true,
    enumerable: true,
    get: () => process.env[name],
    set: (value) => Object.defineProperty(copy, name, { value, writable: true }),
  });
}

/**
 * Notes each variable that is read until `stop`. PRELOAD_VARIABLE comes last in the list of names, and no job has it, so
 * a module that takes them all rules a warm start out. One that assigns them to an object, as a library of Agor's does,
 * shows us that object by assigning this one too, and its copy is kept true instead.
 */
export function watchEnv() {
  const reads: string[] = [];
  const copies: [copy: object, names: string[]][] = [];
  let listed = { names: [] as string[], at: 0 };
  const note = (name: string | symbol) => typeof name === 'string' && process.env === view && reads.push(name);
  const view = new Proxy(realEnv, {
    get(env, name) {
      note(name);
      return Reflect.get(env, name);
    },
    has(env, name) {
      note(name);
      return Reflect.has(env, name);
    },
    set: (env, name, value) => Reflect.set(env, name, value),
    ownKeys(env) {
      listed = { names: Object.keys(env).filter((name) => name !== PRELOAD_VARIABLE), at: reads.length };
      return [...listed.names, PRELOAD_VARIABLE];
    },
  });
  Object.defineProperty(Object.prototype, PRELOAD_VARIABLE, {
    configurable: true,
    set(this: NodeJS.ProcessEnv) {
      const { names, at } = listed;
      if (!names.every((name) => this[name] === realEnv[name])) return;
      reads.length = at;
      for (const name of names) follow(this, name);
      copies.push([this, names]);
    },
  });
  process.env = view;
  return {
    /** Those since the last call. */
    takeReads: () => [...new Set(reads.splice(0))],
    /** The job's variables are in place. */
    stop() {
      process.env = realEnv;
      Reflect.deleteProperty(Object.prototype, PRELOAD_VARIABLE);
      for (const [copy, names] of copies) {
        for (const name of Object.keys(realEnv)) if (!names.includes(name) && !(name in copy)) follow(copy, name);
      }
    },
  };
}
