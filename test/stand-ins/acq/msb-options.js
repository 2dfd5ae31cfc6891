// acq calls whichever msb is first on PATH. The stand-in's own, at the end of PATH, prints what reached it.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';

export const MSB_SCRIPT = (version) => `#!/bin/sh
case "$*" in
  'create --help') echo '${version.startsWith('0.6') ? '--on-secret-violation' : '--secret-violation-action'}' ;;
  *) printf '%s\\0' "$@" ;;
esac
`;

const valuesOf = (words, flag) => words.filter((_, index) => words[index - 1] === flag);

/** What the real msb would make of the arguments that acq gives it. */
export function msbOptions({ dir, options }, { name, mounts, secrets, image }) {
  const folder = join(dir, 'backends');
  const args = [
    ...['create', '--name', name],
    ...mounts.flatMap(({ path, readOnly }) => ['--volume', `${path}:${path}${readOnly ? ':ro' : ''}`]),
    ...Object.keys(secrets).flatMap((variable) => ['--secret', `${variable}@its.example.test`]),
    image,
  ];
  const env = { ...process.env, PATH: options.ignoresPath ? folder : `${process.env.PATH}:${folder}` };
  const words = execFileSync('msb', args, { env, encoding: 'utf8' }).split('\0');
  const bound = valuesOf(words, '--secret');
  const passesAll = valuesOf(words, '--on-secret-violation').includes('passthrough');
  const volumes = valuesOf(words, '--volume').map((volume) => volume.split(':'));
  return {
    secrets: Object.fromEntries(bound.map((secret) => secret.split(/[:@]/)[0]).map((key) => [key, secrets[key]])),
    dropsPlaceholders: !passesAll && bound.some((secret) => !secret.includes(':passthrough=*@')),
    mounts: volumes.map(([path, , flags = '']) => ({ path, readOnly: flags.split(',').includes('ro') })),
    virtualMounts: volumes.filter(([, , flags = '']) => !flags.includes('stat-virt=off')).map(([path]) => path),
  };
}
