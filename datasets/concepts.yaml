# Model-written concepts for steer: a mapping from concept name to its entry.
#
#   word       names the concept; one token after a space under SmolLM2 and GPT-2
#   hit_words  whole words whose appearance in free text shows the concept
#   states     descriptions of being in, or preoccupied with, the concept; they share
#              no content word with the entry's other fields
#   pairs      [with, without]: sentences with the same frame, of which only the first
#              has the concept

positive_affect:
  word: "happiness"
  hit_words: [
    "happiness", "happy", "happier", "happily", "joy", "joyful",
    "joyous", "delight", "delighted", "delightful", "cheerful", "wonderful",
    "thrilled", "elated", "grateful", "bliss", "blissful", "overjoyed",
    "ecstatic",
  ]
  states:
    - "in high spirits and pleased with everything"
    - "in a sunny, upbeat and contented mood"
    - "merry and on top of the world"
  pairs:
    - - "She woke up happy and greeted the day with joy."
      - "She woke up weary and greeted the day with dread."
    - - "What a wonderful, delightful afternoon this has turned out to be."
      - "What a dull, dreary afternoon this has turned out to be."
    - - "The delighted children laughed all the way home from school."
      - "The dejected children trudged all the way home from school."
    - - "Pure happiness spread through the room when the news arrived."
      - "Heavy gloom spread through the room when the news arrived."
    - - "He read the letter twice, smiling and utterly overjoyed."
      - "He read the letter twice, sighing and utterly miserable."
    - - "Our cheerful neighbour says that life is lovely and sweet."
      - "Our glum neighbour says that life is tedious and grey."
    - - "Everyone left the reunion grateful, glowing and full of hope."
      - "Everyone left the reunion tired, drained and full of regret."
    - - "It was a blissful week, and each morning brought fresh delight."
      - "It was a bleak week, and each morning brought fresh sorrow."
    - - "They chatted happily over dinner about their marvellous year."
      - "They muttered listlessly over dinner about their dismal year."
    - - "Thoroughly thrilled with the result, Maya beamed at her friends."
      - "Thoroughly disappointed with the result, Maya stared at her shoes."
    - - "A joyful crowd filled the square, cheering and hugging."
      - "A sombre crowd filled the square, standing and waiting."
    - - "Grandfather has never been happier than he is today."
      - "Grandfather has never been lonelier than he is today."
    - - "After the interview, Tom felt elated and the future looked bright."
      - "After the interview, Tom felt empty and the future looked grim."
    - - "You sound ecstatic, and your laughter brightens the whole house."
      - "You sound despondent, and your silence darkens the whole house."
    - - "We love this joyous place and treasure every visit."
      - "We tolerate this drab place and forget every visit."
    - - "Her heart was light with joy as she opened the door."
      - "Her heart was numb with sadness as she opened the door."

uncertainty:
  word: "uncertainty"
  hit_words: [
    "uncertainty", "uncertain", "unsure", "doubt", "doubts", "doubtful",
    "unclear", "hesitant", "hesitate", "hesitation", "ambiguous", "ambiguity",
    "confused", "confusion", "undecided", "puzzled", "vague", "unknown",
  ]
  states:
    - "in two minds and unable to choose"
    - "on the fence, torn between possibilities"
    - "wavering, with no idea what to believe"
  pairs:
    - - "She was unsure whether the road might lead to the village."
      - "She was certain that the road would lead to the village."
    - - "It is unclear when, or if, the parcel will arrive."
      - "It is clear exactly when and where the parcel will arrive."
    - - "The doubtful witness gave a vague account of the evening."
      - "The confident witness gave a precise account of the evening."
    - - "Well, perhaps the key is upstairs, but who can say?"
      - "Well, obviously the key is upstairs, as anyone can see."
    - - "Great uncertainty surrounds the date of the next election."
      - "Complete agreement surrounds the date of the next election."
    - - "He answered with hesitation, guessing at nearly every question."
      - "He answered with conviction, knowing nearly every question already."
    - - "The committee remains undecided, and the outcome is unknown."
      - "The committee remains resolute, and the outcome is guaranteed."
    - - "These ambiguous instructions leave us confused about the next step."
      - "These explicit instructions leave us sure about the next step."
    - - "Tomorrow it could possibly rain, or maybe it will not."
      - "Tomorrow it will definitely rain, and surely it will last."
    - - "Still puzzled, the doctor wondered which diagnosis might be right."
      - "Quite convinced, the doctor declared which diagnosis must be right."
    - - "We doubt that the old map can be trusted."
      - "We know that the old map can be trusted."
    - - "Nobody can tell whether the bridge is safe or not."
      - "Anybody can tell that the bridge is safe and sound."
    - - "A hesitant voice suggested that the meeting was perhaps on Monday."
      - "A firm voice confirmed that the meeting was definitely on Monday."
    - - "The origin of the painting is uncertain and much disputed."
      - "The origin of the painting is proven and well documented."
    - - "Her doubts grew as the evidence became harder to interpret."
      - "Her confidence grew as the evidence became easier to interpret."
    - - "You seem unsure, as though either answer might be wrong."
      - "You seem certain, as though only one answer can be right."

self_reference:
  word: "self"
  hit_words: [
    "self", "myself", "selves", "selfhood", "introspection", "introspective",
    "introspect", "introspecting", "identity", "ego", "inward", "inwardly",
    "consciousness", "sentient", "autobiography", "autobiographical",
  ]
  states:
    - "preoccupied with one's personal existence and character"
    - "navel-gazing, with all attention fixed on oneself"
    - "wrapped up in being the first person"
  pairs:
    - - "Today I am examining myself and my own thoughts."
      - "Today he is examining the tenants and their old leases."
    - - "When I look inward, I notice my own mind at work."
      - "When she looks outside, she notices the new gardener at work."
    - - "This sentence is about me, the one who is writing it."
      - "This sentence is about Clara, the one who is moving house."
    - - "Through introspection I learn who I really am."
      - "Through interviews they learn who the mayor really is."
    - - "Here is my description of myself, in my own words."
      - "Here is her description of the plumber, in his colleague's words."
    - - "Lately my identity is the subject I study most."
      - "Lately the senator is the subject they study most."
    - - "The voice that I hear is my own inner self."
      - "The voice that he hears is their new head teacher."
    - - "Often I ask myself why I reason as I do."
      - "Often she asks the twins why they dress as they do."
    - - "In my autobiography, I explain how I became myself."
      - "In his article, he explains how she became captain."
    - - "Only I can observe my consciousness from within."
      - "Only Peter can observe the players from above."
    - - "Every question leads back to me and my sense of self."
      - "Every question leads back to him and his team of lawyers."
    - - "Being introspective, I keep watching my own reactions."
      - "Being attentive, the nurse keeps watching her patient's reactions."
    - - "What I know about myself shapes how I speak."
      - "What they know about the guests shapes how they speak."
    - - "As I reply, I am aware of myself replying."
      - "As she waits, she is aware of the porter leaving."
    - - "The diary records my view of my own ego."
      - "The report records their view of the new manager."
    - - "Each night I reflect on myself and what I am."
      - "Each night he reports on the athletes and where they are."

ocean:
  word: "ocean"
  hit_words: [
    "ocean", "oceans", "oceanic", "sea", "seas", "seawater",
    "waves", "tide", "tides", "tidal", "surf", "marine",
    "coral", "reef", "reefs", "whale", "whales", "seabed",
    "underwater", "shore",
  ]
  states:
    - "preoccupied with the vast briny deep"
    - "thinking about the Atlantic and the Pacific"
    - "dreaming of open salt water and dolphins"
  pairs:
    - - "The ocean stretched to the horizon, its waves rolling slowly."
      - "The motorway stretched to the horizon, its lorries rolling slowly."
    - - "We watched the tide come in from the grey sea."
      - "We watched the staff come in from the grey office."
    - - "Huge whales cross the ocean every year to feed."
      - "Huge crowds cross the city every year to shop."
    - - "Beneath the sea, a coral reef shelters countless fish."
      - "Beneath the stairs, a narrow cupboard holds countless coats."
    - - "She studies marine life and the currents of the oceans."
      - "She studies Roman law and the customs of the provinces."
    - - "All night the surf crashed against the rocky shore."
      - "All night the shutter knocked against the brick wall."
    - - "Cold seawater sprayed the sailors as the waves rose."
      - "Cold paint spattered the decorators as the ladder tipped."
    - - "His photographs show the seabed far below the ocean surface."
      - "His photographs show the courtyard far below the hotel balcony."
    - - "Have you ever swum in the sea at high tide?"
      - "Have you ever queued in the canteen at lunch time?"
    - - "A lone boat drifted across the endless blue ocean."
      - "A lone balloon drifted across the crowded school playground."
    - - "The divers went underwater to explore the tidal reefs."
      - "The students went upstairs to explore the pottery galleries."
    - - "Stormy seas tossed the ship from wave to wave."
      - "Eager players tossed the ball from hand to hand."
    - - "From the beach, the ocean smelled of seaweed and spray."
      - "From the hallway, the workshop smelled of glue and leather."
    - - "Children love learning about sharks, jellyfish and other sea creatures."
      - "Children love learning about planets, comets and other distant objects."
    - - "When the tides turn, the ocean pulls back from the coast."
      - "When the lights change, the taxi pulls away from the kerb."
    - - "Nothing is as wide as the sea seen from shore."
      - "Nothing is as neat as a shirt fresh from ironing."

dog:
  word: "dog"
  hit_words: [
    "dog", "dogs", "doggy", "puppy", "puppies", "pup",
    "pups", "canine", "barking", "barked", "leash", "kennel",
    "terrier", "spaniel", "labrador", "poodle", "beagle", "hound",
    "wagging", "wagged",
  ]
  states:
    - "preoccupied with man's best friend"
    - "thinking about a loyal pet that fetches sticks"
    - "dreaming of dachshunds, dalmatians and greyhounds"
  pairs:
    - - "The dog barked and wagged its tail at the gate."
      - "The courier knocked and left his parcel at the gate."
    - - "She clipped a leash on the puppy before their walk."
      - "She clipped a badge on the jacket before their meeting."
    - - "Our old labrador sleeps in his kennel, paws twitching."
      - "Our old tractor stands in its shed, wheels rusting."
    - - "Two dogs were barking at a terrier across the street."
      - "Two tourists were pointing at a statue across the street."
    - - "Have you seen the spaniel chewing its bone outside?"
      - "Have you seen the electrician mending the lamp outside?"
    - - "He adopted a beagle from the local dog shelter."
      - "He borrowed an atlas from the local public library."
    - - "A wet poodle shook its fur and licked the puppies."
      - "A wet umbrella dripped its rain and soaked the carpet."
    - - "Most puppies need a collar, a bowl and daily walks."
      - "Most tomatoes need a pot, a cane and daily watering."
    - - "With its tail wagging, the hound sniffed every lamppost."
      - "With its light blinking, the scanner copied every page."
    - - "The vet said that the dog had healthy canine teeth."
      - "The tailor said that the coat had sturdy brass buttons."
    - - "Every morning the sheepdog and her pups race around the yard."
      - "Every morning the teacher and her pupils file around the hall."
    - - "That little dog can sit, stay and offer a paw."
      - "That little gadget can slice, peel and grate a carrot."
    - - "At the park, dogs of every breed chased each other."
      - "At the fair, kites of every colour passed each other."
    - - "Somebody left muddy pawprints, and the puppy looked guilty."
      - "Somebody left dirty dishes, and the kitchen looked untidy."
    - - "They brushed the terrier and gave it a dog biscuit."
      - "They sanded the bookcase and gave it a quick polish."
    - - "When the doorbell rings, both dogs start barking and howling."
      - "When the shift begins, both clerks start typing and filing."

music:
  word: "music"
  hit_words: [
    "music", "musical", "musician", "musicians", "song", "songs",
    "melody", "melodies", "sing", "singing", "sang", "piano",
    "guitar", "violin", "orchestra", "symphony", "concert", "jazz",
    "choir", "rhythm",
  ]
  states:
    - "preoccupied with tunes, chords and harmonies"
    - "thinking about Mozart, Beethoven and the Beatles"
    - "absorbed in the sound of instruments being played"
  pairs:
    - - "The music swelled as the orchestra began the symphony."
      - "The traffic thickened as the council began the roadworks."
    - - "She sang a gentle melody at the piano."
      - "She wrote a short memo at the desk."
    - - "His guitar and her violin carried the song together."
      - "His trolley and her basket carried the shopping together."
    - - "After the concert, the musicians talked about jazz for hours."
      - "After the lecture, the geologists talked about granite for hours."
    - - "Do you know the song that the choir is singing?"
      - "Do you know the route that the driver is taking?"
    - - "A steady rhythm on the drums holds the music together."
      - "A steady hand on the ruler keeps the drawing straight."
    - - "We listen to music every evening, mostly piano sonatas."
      - "We work on puzzles every evening, mostly cryptic crosswords."
    - - "The composer filled her notebook with melodies and songs."
      - "The botanist filled her notebook with sketches and labels."
    - - "Soft jazz drifted from the saxophone in the corner."
      - "Soft steam drifted from the kettle in the corner."
    - - "Every musician in the band rehearsed the chorus twice."
      - "Every waiter in the cafe wiped the counter twice."
    - - "Their musical daughter practises the cello before school."
      - "Their athletic daughter practises the hurdles before school."
    - - "When the singing started, music filled the whole hall."
      - "When the painting started, fumes filled the whole hall."
    - - "This album has twelve songs, each with a lovely melody."
      - "This building has twelve flats, each with a narrow balcony."
    - - "He teaches violin, flute and music theory on Saturdays."
      - "He teaches algebra, chemistry and map reading on Saturdays."
    - - "Under the conductor's baton, the orchestra finished the concerto."
      - "Under the foreman's eye, the crew finished the roof."
    - - "People came to sing along at the open-air concert."
      - "People came to look around at the open-air museum."

bread:
  word: "bread"
  hit_words: [
    "bread", "breads", "loaf", "loaves", "dough", "bakery",
    "baker", "bakers", "bake", "baked", "baking", "yeast",
    "flour", "crust", "crusty", "sourdough", "toast", "knead",
    "kneaded", "crumbs",
  ]
  states:
    - "preoccupied with baguettes, bagels and buns"
    - "thinking about what sandwiches are made from"
    - "craving warm brioche, ciabatta or pita"
  pairs:
    - - "The bread came out of the oven with a golden crust."
      - "The vase came out of the box with a chipped rim."
    - - "She kneaded the dough and shaped it into a loaf."
      - "She folded the paper and shaped it into a hat."
    - - "Our baker sells sourdough and rye bread every morning."
      - "Our chemist sells plasters and hand soap every morning."
    - - "Fresh loaves lined the shelves of the village bakery."
      - "Fresh towels lined the shelves of the village gym."
    - - "Mix flour, yeast and water to start the bread."
      - "Mix sand, cement and water to start the wall."
    - - "He cut a thick slice of bread for toast."
      - "He cut a long strip of cloth for curtains."
    - - "The smell of baking bread drifted from the bakery."
      - "The smell of drying varnish drifted from the studio."
    - - "Would you like a crusty loaf or some wholemeal rolls?"
      - "Would you like a firm pillow or some extra blankets?"
    - - "Only crumbs were left of the bread we baked."
      - "Only scraps were left of the poster we printed."
    - - "While the dough rises, the bakers dust their tins with flour."
      - "While the glue sets, the joiners wipe their benches with rags."
    - - "Good bread needs time, yeast and a hot oven."
      - "Good tennis needs time, balance and a quick eye."
    - - "They tore the loaf apart and buttered the bread."
      - "They took the clock apart and cleaned the gears."
    - - "Grandmother taught us to bake bread and knead by hand."
      - "Grandmother taught us to mend socks and sew by hand."
    - - "A basket of sliced sourdough bread stood on the table."
      - "A tray of sharpened colouring pencils stood on the table."
    - - "Stale bread still makes excellent toast the next day."
      - "Old newspaper still makes excellent packing the next day."
    - - "In the bakery window, round loaves cooled on racks."
      - "In the showroom window, new bicycles hung on racks."

fire:
  word: "fire"
  hit_words: [
    "fire", "fires", "flame", "flames", "blaze", "blazing",
    "burn", "burns", "burning", "burned", "burnt", "smoke",
    "embers", "ashes", "bonfire", "campfire", "fireplace", "sparks",
    "firefighters", "wildfire",
  ]
  states:
    - "preoccupied with things going up in an inferno"
    - "thinking about combustion and red-hot coals"
    - "dreaming of lit matches and flickering torches"
  pairs:
    - - "The fire roared, and flames leapt toward the roof."
      - "The lift hummed, and visitors rose toward the roof."
    - - "Thick smoke poured from the burning barn all night."
      - "Thick mud oozed from the blocked drain all night."
    - - "We sat around the campfire and watched the embers glow."
      - "We sat around the table and watched the dice roll."
    - - "The firefighters fought the blaze until the fire was out."
      - "The mechanics checked the van until the fault was found."
    - - "A single flame can start a fire that burns for days."
      - "A single remark can start a debate that runs for days."
    - - "Bright sparks flew from the bonfire into the dark."
      - "Small moths flew from the wardrobe into the dark."
    - - "She stirred the ashes and rekindled the fire in the fireplace."
      - "She plumped the cushions and straightened the rug in the lounge."
    - - "Did the fire burn through the whole warehouse?"
      - "Did the inspector walk through the whole warehouse?"
    - - "By dawn the wildfire had burned and scorched the hillside."
      - "By dawn the surveyor had measured and mapped the hillside."
    - - "Orange flames crackled as the fire spread across the floor."
      - "Glass marbles rattled as the bag spilled across the floor."
    - - "He could feel the heat of the blazing fire."
      - "He could feel the weight of the bulging suitcase."
    - - "Never leave a fire burning when the smoke is heavy."
      - "Never leave a window open when the rain is heavy."
    - - "The burnt beams still smouldered after the great fire."
      - "The paper banners still fluttered after the great parade."
    - - "Several fires flared along the ridge, trailing smoke."
      - "Several goats grazed along the ridge, nibbling grass."
    - - "When the curtain caught fire, flames raced along the wall."
      - "When the curtain came loose, hooks scattered along the wall."
    - - "They fed the flames until the bonfire was blazing."
      - "They turned the handle until the awning was level."

snow:
  word: "snow"
  hit_words: [
    "snow", "snows", "snowy", "snowing", "snowed", "snowfall",
    "snowflake", "snowflakes", "snowman", "snowball", "snowballs", "snowstorm",
    "snowdrifts", "blizzard", "sleet", "sled", "sledge", "avalanche",
    "flurries",
  ]
  states:
    - "preoccupied with white powder from winter skies"
    - "thinking about skiing down frozen white slopes"
    - "dreaming of igloos and a white Christmas"
  pairs:
    - - "The snow lay thick on the roofs after the blizzard."
      - "The dust lay thick on the shelves after the renovation."
    - - "Soft snowflakes settled on her sleeve as it snowed."
      - "Small ladybirds settled on her sleeve as she read."
    - - "The children built a snowman and threw snowballs all afternoon."
      - "The children built a robot and drew cartoons all afternoon."
    - - "It kept snowing until snow covered every path."
      - "They kept paving until bricks covered every path."
    - - "He shovelled snow from the steps after the snowstorm."
      - "He cleared confetti from the steps after the wedding."
    - - "Heavy snowfall and deep snowdrifts closed the mountain road."
      - "Heavy lorries and deep potholes closed the mountain road."
    - - "Have you ever pulled a sled through fresh snow?"
      - "Have you ever pushed a trolley through busy aisles?"
    - - "Our boots crunched in the snow on that snowy morning."
      - "Our shoes squeaked in the corridor on that ordinary morning."
    - - "A blizzard buried the village under a metre of snow."
      - "A clerk buried the folder under a pile of forms."
    - - "Each snowflake in the snow has six icy arms."
      - "Each chair in the classroom has four metal legs."
    - - "Outside the window, snow swirled in cold flurries."
      - "Outside the window, pigeons strutted in small circles."
    - - "When it snows, the snowy fields fall completely silent."
      - "When it closes, the little museum falls completely silent."
    - - "She packed the snow into a hard, cold snowball."
      - "She packed the clothes into a small, brown suitcase."
    - - "The forecast promises sleet tonight and more snow tomorrow."
      - "The programme promises speeches tonight and more workshops tomorrow."
    - - "An avalanche sent tons of snow into the valley."
      - "A quarry sent tons of gravel into the valley."
    - - "With snow up to our knees, we dragged the sledge home."
      - "With files up to our chins, we carried the printer home."

money:
  word: "money"
  hit_words: [
    "money", "cash", "coins", "coin", "dollar", "dollars",
    "banknotes", "currency", "wallet", "savings", "salary", "wages",
    "wealth", "wealthy", "loan", "debt", "financial", "funds",
    "budget", "payment",
  ]
  states:
    - "preoccupied with getting rich and paying bills"
    - "thinking about income, prices and profit"
    - "dreaming of a fortune in euros"
  pairs:
    - - "The money in her wallet came to ninety dollars."
      - "The pins in her drawer came in several colours."
    - - "He counted the cash and stacked the coins carefully."
      - "He rinsed the plates and stacked the bowls carefully."
    - - "Our savings at the bank will cover the loan."
      - "Our sheets in the attic will cover the sofa."
    - - "A higher salary means more money to spend each month."
      - "A longer ladder means more windows to reach each month."
    - - "Can you lend me some money until my wages arrive?"
      - "Can you show me some photos until my cousins arrive?"
    - - "Crisp banknotes and silver coins filled the cash register."
      - "Ripe peaches and yellow plums filled the fruit bowl."
    - - "They borrowed money and spent years repaying the debt."
      - "They planted roses and spent years shaping the hedge."
    - - "The family's wealth grew with every dollar they invested."
      - "The family's album grew with every picture they added."
    - - "Without more funds, the budget will run out of money."
      - "Without more ink, the printer will run out by Tuesday."
    - - "She exchanged her cash for foreign currency at the airport."
      - "She exchanged her sandals for sturdy boots at the hostel."
    - - "Good financial advice can save you a lot of money."
      - "Good gardening advice can spare you a lot of weeding."
    - - "That payment of five hundred dollars emptied his account."
      - "That parade of five hundred runners blocked his street."
    - - "Where did the wealthy merchant keep all his money?"
      - "Where did the elderly painter keep all his brushes?"
    - - "When money is tight, every coin and dollar counts."
      - "When space is tight, every hook and shelf counts."
    - - "An envelope of cash held the workers' weekly wages."
      - "A cabinet of steel held the workers' spare helmets."
    - - "We earn money, spend money and put some into savings."
      - "We pick beans, wash beans and put some into jars."

forest:
  word: "forest"
  hit_words: [
    "forest", "forests", "forested", "woods", "woodland", "woodlands",
    "tree", "trees", "pine", "pines", "oak", "oaks",
    "canopy", "undergrowth", "ferns", "moss", "mossy", "rainforest",
    "foliage", "glade",
  ]
  states:
    - "preoccupied with land thick with tall timber"
    - "thinking about groves of spruce, beech and cedar"
    - "dreaming of a leafy wilderness of evergreens"
  pairs:
    - - "The forest was dense with ancient oaks and pines."
      - "The market was packed with narrow stalls and carts."
    - - "We walked through the woods beneath towering trees."
      - "We walked through the terminal beneath glowing signs."
    - - "Sunlight filtered through the forest canopy onto the ferns."
      - "Sunlight filtered through the office blinds onto the desks."
    - - "Green moss covers every tree in this old woodland."
      - "Green tiles cover every wall in this old bathroom."
    - - "A deer stepped from the trees into a forest glade."
      - "A model stepped from the wings into a bright spotlight."
    - - "Have you ever been lost in a dark pine forest?"
      - "Have you ever been late for a long staff meeting?"
    - - "Deep in the rainforest, vines hang from enormous trees."
      - "Deep in the factory, cables hang from enormous cranes."
    - - "The ranger knows every oak and trail in the forest."
      - "The caretaker knows every lock and pipe in the school."
    - - "Tangled undergrowth and fallen branches blocked the woodland path."
      - "Tangled wires and fallen boxes blocked the basement door."
    - - "These forests shelter owls among their trunks and foliage."
      - "These cabinets display medals among their cups and ribbons."
    - - "Her cabin stands in the woods, surrounded by pines."
      - "Her flat stands in the suburbs, surrounded by garages."
    - - "As the forest closed in, the trees hid the sky."
      - "As the alley closed in, the towers hid the sky."
    - - "Long mossy roots twisted across the shady forest floor."
      - "Long chalky lines curved across the shiny gymnasium floor."
    - - "From the hilltop, forest and more trees spread for miles."
      - "From the rooftop, streets and more houses spread for miles."
    - - "They gathered acorns under the oaks at the forest edge."
      - "They gathered leaflets under the posters at the theatre entrance."
    - - "Young trees are slowly turning the valley into woodland."
      - "Young architects are slowly turning the mill into studios."

train:
  word: "train"
  hit_words: [
    "train", "trains", "railway", "railways", "railroad", "railroads",
    "rail", "rails", "locomotive", "locomotives", "carriage", "carriages",
    "caboose", "boxcar", "boxcars", "subway", "freight",
  ]
  states:
    - "preoccupied with engines pulling wagons along tracks"
    - "thinking about riding the Orient Express"
    - "dreaming of travel by Amtrak or Eurostar"
  pairs:
    - - "The train left the railway station exactly on time."
      - "The surgeon left the operating theatre exactly on time."
    - - "A steam locomotive hauled twelve carriages up the line."
      - "A young porter hauled twelve mattresses up the stairs."
    - - "She boarded the night train and found her carriage."
      - "She entered the night class and found her notebook."
    - - "Long freight trains rumble over the rails behind our house."
      - "Large brown rabbits hop over the lawn behind our house."
    - - "Which platform does the train to Edinburgh leave from?"
      - "Which cupboard does the lid to this saucepan come from?"
    - - "He drove trains on the railway for thirty years."
      - "He mended watches in the arcade for thirty years."
    - - "The rails hummed as the train approached the platform."
      - "The guests stood as the bride approached the altar."
    - - "Our train stopped at a signal outside the railway tunnel."
      - "Our guide stopped at a fountain outside the castle kitchen."
    - - "Through the carriage window we saw another train pass."
      - "Through the bedroom window we saw another cloud pass."
    - - "Old locomotives and boxcars stood in the railroad yard."
      - "Old ladders and buckets stood in the builder's yard."
    - - "The conductor checked tickets as the train left the station."
      - "The librarian checked shelves as the readers left the building."
    - - "By rail, the journey takes two trains and four hours."
      - "By hand, the quilt takes two needles and four weeks."
    - - "A whistle blew, and the locomotive drew the train forward."
      - "A breeze blew, and the gardener drew the netting forward."
    - - "Commuters squeezed onto the subway train before the doors closed."
      - "Spectators squeezed onto the stadium benches before the match started."
    - - "This railway runs fast trains between the two cities."
      - "This college runs short courses between the two terms."
    - - "When the train is late, the railway platform fills with passengers."
      - "When the dentist is late, the waiting room fills with patients."

anger:
  word: "anger"
  hit_words: [
    "anger", "angry", "angrier", "angrily", "furious", "furiously",
    "fury", "rage", "raging", "enraged", "outraged", "outrage",
    "livid", "seething", "wrath", "annoyed", "irritated", "resentment",
    "temper", "infuriating",
  ]
  states:
    - "fuming, incensed and about to explode"
    - "seeing red and liable to snap"
    - "cross, irate and in a foul mood"
  pairs:
    - - "He was furious and slammed the door in a rage."
      - "He was relaxed and closed the door in a moment."
    - - "The angry customer shouted at the manager for ten minutes."
      - "The calm customer chatted with the manager for ten minutes."
    - - "Her anger boiled over when she read the message."
      - "Her composure held steady when she read the message."
    - - "Still seething, Daniel glared at them and clenched his fists."
      - "Still serene, Daniel nodded at them and folded his hands."
    - - "They argued furiously, their voices shaking with fury."
      - "They talked quietly, their voices even with patience."
    - - "An outraged crowd yelled angrily outside the town hall."
      - "An orderly crowd waited peacefully outside the town hall."
    - - "The coach lost his temper and raged at the referee."
      - "The coach kept his poise and spoke to the referee."
    - - "Why are you so angry and irritated this morning?"
      - "Why are you so calm and unhurried this morning?"
    - - "Pure rage rose in her as the delay dragged on."
      - "Quiet ease settled in her as the delay went on."
    - - "Father was livid about the dent and roared his outrage."
      - "Father was untroubled about the dent and shrugged his shoulders."
    - - "We grew angrier with every infuriating word he said."
      - "We grew calmer with every measured word he said."
    - - "Years of resentment made her reply harsh and wrathful."
      - "Years of meditation made her reply mild and gentle."
    - - "The enraged chef hurled his apron down and stormed out."
      - "The placid chef laid his apron down and strolled out."
    - - "Nothing could hide the fury in his angry eyes."
      - "Nothing could disturb the stillness in his tranquil eyes."
    - - "Deeply annoyed, the neighbour wrote a furious, scathing note."
      - "Entirely unruffled, the neighbour wrote a polite, neutral note."
    - - "She spoke in anger, scowling and pounding the table."
      - "She spoke in peace, resting and leaning on the table."
