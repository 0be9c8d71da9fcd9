// glTF's metallic-roughness material, in a studio that turns with the camera. Axes are the camera's: y down, z forward.

export const VERTEX = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec4 colour;
layout(location = 3) in vec2 uv0;
layout(location = 4) in vec2 uv1;
uniform mat3 rotation;
uniform vec4 placing; // the model's origin, and its scale
uniform vec4 lens; // the focal lengths in half widths and half heights, and the near and far depths
out vec3 point;
out vec3 smoothNormal;
out vec4 vertexColour;
out vec4 uvs;

void main() {
  point = placing.xyz + placing.w * (rotation * position);
  smoothNormal = rotation * normal;
  vertexColour = colour;
  uvs = vec4(uv0, uv1);
  float depth = (point.z * (lens.w + lens.z) - 2.0 * lens.w * lens.z) / (lens.w - lens.z);
  gl_Position = vec4(lens.x * point.x, -lens.y * point.y, depth, point.z);
}`;

export const FRAGMENT = `#version 300 es
precision highp float;
in vec3 point;
in vec3 smoothNormal;
in vec4 vertexColour;
in vec4 uvs;
uniform vec4 baseColour;
uniform vec3 emission;
uniform float metallic, roughness, normalScale, cutoff, isBlended;
uniform sampler2D maps[5]; // base colour, metallic and roughness, normal, emission, occlusion
uniform int uvSets[5]; // -1 where there is no map
uniform mat3x2 uvTransforms[5];
uniform vec4 tint; // takes the material's place, if it has any opacity
out vec4 pixel;

#define UV(slot) (uvTransforms[slot] * vec3(uvSets[slot] == 1 ? uvs.zw : uvs.xy, 1.0))
#define MAP(slot) (uvSets[slot] < 0 ? vec4(1.0) : texture(maps[slot], UV(slot)))

const vec3 KEY = normalize(vec3(-0.5, -0.65, -0.6));
const vec3 FILL = normalize(vec3(0.85, -0.1, -0.35));

vec3 toLinear(vec3 c) {
  return mix(c / 12.92, pow((c + 0.055) / 1.055, vec3(2.4)), step(0.04045, c));
}

vec3 toSrgb(vec3 c) {
  return mix(12.92 * c, 1.055 * pow(c, vec3(1.0 / 2.4)) - 0.055, step(0.0031308, c));
}

// A soft box is a Gaussian lobe, which widens by the blur and keeps its power.
float softBox(vec3 direction, vec3 centre, float blur) {
  float width = 0.06 + blur;
  return exp((dot(direction, centre) - 1.0) / width) / width;
}

// The light that comes from around a direction: a bright ceiling, a dim floor and two soft boxes.
float studio(vec3 direction, float blur) {
  float horizon = 0.1 + blur;
  float room = mix(0.28, 0.68, smoothstep(-horizon, horizon, -direction.y));
  return room + 0.36 * softBox(direction, KEY, blur) + 0.13 * softBox(direction, FILL, blur);
}

// The tangent frame comes from the UVs' derivatives on screen.
vec3 bent(vec3 normal, vec3 bend, vec2 uv) {
  vec3 acrossY = cross(dFdy(point), normal);
  vec3 acrossX = cross(normal, dFdx(point));
  vec3 tangent = acrossY * dFdx(uv.x) + acrossX * dFdy(uv.x);
  vec3 bitangent = -(acrossY * dFdx(uv.y) + acrossX * dFdy(uv.y));
  float size = sqrt(max(max(dot(tangent, tangent), dot(bitangent, bitangent)), 1e-30));
  return normalize(normalScale * (bend.x * tangent + bend.y * bitangent) / size + bend.z * normal);
}

void main() {
  vec3 toEye = normalize(-point);
  vec3 faceNormal = normalize(cross(dFdx(point), dFdy(point))); // it faces the camera
  if (tint.a > 0.0) {
    pixel = vec4(tint.rgb * min(toSrgb(vec3(studio(faceNormal, 0.5))), 1.0), 1.0) * tint.a;
    return;
  }
  vec3 normal = length(smoothNormal) > 0.1 ? normalize(smoothNormal) : faceNormal;
  if (dot(normal, faceNormal) < 0.0) normal = -normal;
  if (uvSets[2] >= 0) normal = bent(normal, 2.0 * MAP(2).xyz - 1.0, UV(2));
  vec4 stored = MAP(0);
  vec4 colour = baseColour * vertexColour * vec4(toLinear(stored.rgb), stored.a);
  vec2 roughMetal = vec2(roughness, metallic) * MAP(1).gb;
  vec3 glow = emission * toLinear(MAP(3).rgb);
  float openness = MAP(4).r;
  if (colour.a < cutoff) discard;

  // Schlick's Fresnel term, weakened with roughness.
  vec3 headOn = mix(vec3(0.04), colour.rgb, roughMetal.y);
  float grazing = pow(1.0 - clamp(dot(normal, toEye), 0.0, 1.0), 5.0);
  vec3 fresnel = mix(headOn, max(vec3(1.0 - roughMetal.x), headOn), grazing);
  vec3 diffuse = (1.0 - fresnel) * (1.0 - roughMetal.y) * colour.rgb * studio(normal, 0.5);
  vec3 specular = fresnel * studio(reflect(-toEye, normal), 0.6 * roughMetal.x * roughMetal.x);
  vec3 light = clamp(openness * (diffuse + specular) + glow, 0.0, 1.0);
  pixel = vec4(toSrgb(light), 1.0) * mix(1.0, colour.a, isBlended);
}`;
