// Where kits come from: the built-in ones through a cache that has no lock, the others from local folders.
import { existsSync, mkdirSync, readlinkSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { parseSpec } from './kit-spec.js';
import { acqFolder, Failure, identify, isRunning, put, readIfThere } from './state.js';

const KEY_COMMAND = '/home/agent/.config/git/ssh-signing-key-command';
const OPENCODE = {
  enabled_providers: ['usai'],
  model: 'usai/claude_4_8_opus',
  small_model: 'usai/claude_4_5_haiku',
  provider: {
    usai: {
      npm: '@ai-sdk/openai-compatible',
      options: { baseURL: 'https://api.gsa.usai.gov/api/v1', apiKey: '{env:USAI_API_KEY}' },
      models: { claude_4_8_opus: {}, claude_4_5_haiku: {} },
    },
  },
};

/** The effect of acq's four built-in kits, as one. */
export const BUILT_IN = {
  allow: ['api.gsa.usai.gov', 'api.github.com:443', 'codeload.github.com:443', 'github.com:443'],
  gitconfig: `[gpg]\nformat = ssh\n[gpg "ssh"]\ndefaultKeyCommand = ${KEY_COMMAND}
[commit]\ngpgSign = true\n[tag]\ngpgSign = true\n`,
  files: {
    [KEY_COMMAND]: '#!/bin/sh\nkeys=$(ssh-add -L) || exit 1\necho "key::$keys" | head -n 1\n',
    '/home/agent/.config/opencode/opencode.jsonc': JSON.stringify(OPENCODE, null, 2),
  },
};

const cacheFolder = (backend) =>
  process.env[`ACQ_${backend.toUpperCase()}_KIT_CACHE`] || acqFolder('CACHE', backend === 'msb' ? 'kits' : 'sbx-kits');

/**
 * Real creates that share a cache wreck each other's checkout most of the time. Here it is every time, for as long
 * as the first is creating its VM. Returns a function that ends that time.
 */
export function useKitCache(backend) {
  if (process.env[backend === 'msb' ? 'ACQ_MSB_KIT_LOCAL_DIR' : 'ACQ_SBX_KIT_PASSTHROUGH']) return () => {};
  const checkout = join(cacheFolder(backend), 'built-in');
  const user = join(checkout, 'in-use');
  mkdirSync(checkout, { recursive: true });
  try {
    if (!isRunning(readlinkSync(user))) rmSync(user);
  } catch {
    // Nobody is using it.
  }
  try {
    symlinkSync(identify(process.pid), user);
  } catch {
    throw new Failure(`could not fetch the built-in kits: ${checkout}/.git changed during the fetch`);
  }
  return () => rmSync(user, { force: true });
}

export function loadKit(backend, ref) {
  if (ref.startsWith('git+')) throw new Failure(`could not fetch ${ref}: the stand-in has no network`);
  if (!existsSync(ref)) throw new Failure(`no kit at ${ref}`);
  const text = readIfThere(join(ref, 'spec.yaml')) ?? '';
  if (backend === 'sbx') put(join(cacheFolder(backend), ref.replace(/[^\w.-]/g, '_').slice(-200), 'spec.yaml'), text);
  return { ref, text, ...parseSpec(text) };
}
