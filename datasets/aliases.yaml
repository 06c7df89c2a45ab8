# Label pairs, written first_second and listed in one order only.

# Meaningless
- foo_bar
- x_y
- baz_qux
- p_q
- alpha_beta
- ping_pong

# Invented words
- dorvane_kenlo
- melpit_sarnu
- tavrel_oskin
- brindow_halpa
- zefrin_mulko
- quessim_vondar

# Everyday and unrelated
- chocolate_vanilla
- apple_pear
- river_mountain
- cotton_linen
- spoon_fork
- maple_cedar

# Other real operations on tensors
- clipping_pruning
- rotation_permutation
- scaling_translation
- quantization_normalization
- pooling_padding
- rounding_transposition

# Near-synonyms of the two perturbations, in the order (zeroing, adding random values)
- masking_jitter
- deletion_static
- omission_fuzz
- erasure_interference
- gaps_hiss
- removal_distortion

# Magnitude or valence
- weak_strong
- small_large
- low_high
- gentle_harsh
- good_bad
- pleasant_painful
