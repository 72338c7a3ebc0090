// A module hook. Packages, the product and test/rig load once in a worker. The rest of test/ loads anew for each test
// file, because a suite's helpers keep its state and register its hooks.
const TESTS = new URL('../../', import.meta.url).href;

export async function resolve(specifier, context, next) {
  if (specifier === '@jest/globals') return next(new URL('globals.js', import.meta.url).href, context);
  const resolved = await next(specifier, context);
  const isHelper = resolved.url.startsWith(TESTS) && !resolved.url.startsWith(`${TESTS}rig/`);
  return isHelper ? { ...resolved, url: resolved.url + new URL(context.parentURL).search } : resolved;
}
