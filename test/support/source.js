import { register } from 'tsx/esm/api';

register();

/** A module of src/, for the tests that call a function rather than the built command. */
export const importSource = (path) => import(new URL(`../../src/${path}`, import.meta.url));
