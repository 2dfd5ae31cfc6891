import { DEVELOPMENT_OPTIONS } from '../settings/development-options.ts';
import { KUBE_OPTIONS } from '../settings/kube-options.ts';
import { SECRET_OPTIONS } from '../settings/secret-options.ts';
import { SERVICE_OPTIONS } from '../settings/service-options.ts';

/** The settings that `help TOPIC` lists, by their keys. Any other is under `general`. */
const KEYS: Record<string, string[]> = {
  workspace: ['allow', 'ask', 'mount', ...Object.keys(DEVELOPMENT_OPTIONS)],
  keys: [...Object.keys(SECRET_OPTIONS), 'usaiKeyFile', 'usaiSecret', 'usaiUrl', 'sshAgent'],
  agor: [
    'dataHome',
    'managedRoot',
    'executor',
    'guestExecutor',
    'onHost',
    'environments',
    'daemonAccess',
    'allowTool',
    'prewarm',
  ],
  backends: ['backend', 'image', 'cpus', 'memory', 'createTimeout', 'acqBin', 'acqAgent', 'acqSecret', 'kit'],
  kubernetes: Object.keys(KUBE_OPTIONS),
  services: Object.keys(SERVICE_OPTIONS),
};

export const HELP_TOPICS = ['general', ...Object.keys(KEYS)];

export function topicOf(key: string): string {
  return HELP_TOPICS.find((topic) => KEYS[topic]?.includes(key)) ?? 'general';
}
